#include "actor.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "arch/arch.h"
#include "calls.h"
#include "region/registry.h"

namespace snapshot::test {
namespace {

using user::Tracking;

constexpr std::uint64_t name_count = 3;

void expect(bool holds, const char* otherwise) {
  if (!holds) throw Mismatch(otherwise);
}

std::string difference(std::string_view found, std::string_view wanted, std::uint64_t base = 0) {
  const auto at = std::ranges::mismatch(found, wanted).in1 - found.begin();
  return std::to_string(found.size()) + " bytes for " + std::to_string(wanted.size()) +
         ", the same up to offset " + std::to_string(base + at);
}

Extent extent_of(const Step& step) {
  return Extent{step.at % longest_file, std::max(step.size, 1UL)}.within({0, longest_file});
}

}  // namespace

Actor::Actor(const Conditions& conditions, std::filesystem::path folder, Model& model,
             Injector& injector)
    : conditions_(conditions), folder_(std::move(folder)), model_(model), injector_(injector) {}

void Actor::take(const Step& step, std::uint64_t seed) {
  seed_ = seed;
  was_refused_ = false;
  switch (step.action) {
    case Action::store:
      return store(step, main_thread);
    case Action::scatter:  // So many marks that the ring is folded.
      for (std::uint64_t index = 0; index < (arch::MarkRing::size / 2) + 50; ++index) {
        store({.at = step.at + (index * (step.size % 200)), .size = 1}, main_thread);
      }
      return;
    case Action::escaped_store:
      return store(step, main_thread, true);
    case Action::worker_store:
      return store(step, worker_thread);
    case Action::passing_store:
      return store(step, ended_thread);
    case Action::commit:
      return commit(0, main_thread);
    case Action::relaxed_commit:
      return commit(SNAPSHOT_RELAXED, main_thread);
    case Action::thread_commit:
      return commit(SNAPSHOT_THREAD | (step.at % 2 == 0 ? 0 : SNAPSHOT_RELAXED), main_thread);
    case Action::worker_commit:
      return commit(SNAPSHOT_THREAD, worker_thread);
    case Action::rollback:
      return rollback();
    case Action::write:
      return write(extent_of(step));
    case Action::read:
      return read(extent_of(step));
    case Action::truncate:
      return truncate(step.at % (longest_file + 1));
    case Action::allocate:
    case Action::punch:
      return allocate(extent_of(step), step.action == Action::punch);
    case Action::map:
      return map(whole_pages(extent_of(step)));
    case Action::unmap:
      return unmap(step);
    case Action::remap:
      return remap(step);
    case Action::rename:
    case Action::link:
    case Action::unlink:
      return change_name(step);
    case Action::close_all:
      while (is_mapped()) unmap({.at = mappings_[0].extent.start, .size = longest_file});
      [[fallthrough]];
    case Action::close:
      return close();
    case Action::crash:
      _exit(killed);
  }
}

void Actor::check_mappings() const {
  const Image& image = model_.working();
  for (const auto& [address, extent] : mappings_) {
    expect(snapshot_is_managed(address) == 1, "a mapping is not managed");
    const Extent seen = extent.within({0, round_up(image.length, page_size())});
    const std::string_view found = {address, seen.length};
    const std::string_view wanted = {&image.bytes[extent.start], seen.length};
    if (found != wanted) throw Mismatch("a mapping has " + difference(found, wanted, seen.start));
  }
}

int Actor::attempt(const std::function<bool()>& call) {
  injector_.arm();
  errno = 0;
  const bool has_worked = call();
  const int error = errno;
  injector_.disarm();
  expect(has_worked == (error == 0), "errno does not go with the call's result");
  return error;
}

void Actor::call(const char* name, const std::function<bool()>& call) {
  if (const int error = attempt(call)) throw Failure(error, name);
}

// Descriptors

int Actor::descriptor() {
  if (fd_ >= 0) return fd_;
  const std::vector<std::string> paths = names();
  const std::string& path = paths[seed_ % paths.size()];
  call("open", [&] { return (fd_ = __snapshot_open(path.c_str(), O_RDWR, 0)) >= 0; });
  if (!is_managed_) return_to_commit(fd_);
  return fd_;
}

std::string Actor::read_all(int fd) {
  std::string bytes(longest_file + 1, '\0');
  const ssize_t count = __snapshot_pread(fd, bytes.data(), bytes.size(), 0);
  expect(count >= 0, "the file cannot be read");
  bytes.resize(count);
  return bytes;
}

void Actor::return_to_commit(int fd) {
  const std::string found = read_all(fd);
  if (!model_.return_to(found)) {
    throw Mismatch("the file is at no commit: it has " +
                   difference(found, model_.committed().view()));
  }
  has_escaped_ = false;
}

void Actor::changed_through_descriptor() {
  if (is_managed_) return;
  model_.begin_commit();
  model_.end_commit();
}

void Actor::letting_go(bool is_last, const char* name, const std::function<bool()>& call) {
  is_last &= is_managed_;
  if (is_last) model_.begin_commit();
  const int error = attempt(call);
  const bool was_managed = std::exchange(is_managed_, region::is_any_managed());
  if (error != 0 && !is_managed_) mappings_.clear();
  if (error != 0) throw Failure(error, name);
  expect(is_managed_ == (was_managed && !is_last), "the file is managed for too long or too short");
  if (is_last) model_.end_commit();
}

void Actor::close() {
  if (fd_ < 0) return;
  letting_go(!is_mapped(), "close", [&] { return __snapshot_close(std::exchange(fd_, -1)) == 0; });
}

void Actor::write(Extent extent) {
  const int fd = descriptor();
  const std::string bytes = next_bytes(extent.length);
  call("pwrite", [&] {
    return __snapshot_pwrite(fd, bytes.data(), bytes.size(), extent.start) == std::ssize(bytes);
  });
  model_.write(extent.start, bytes, main_thread);
  changed_through_descriptor();
}

void Actor::read(Extent extent) {
  const int fd = descriptor();
  std::string found(extent.length, '\0');
  ssize_t count = 0;
  struct stat info{};
  call("pread", [&] {
    return (count = __snapshot_pread(fd, found.data(), found.size(), extent.start)) >= 0;
  });
  call("fstat", [&] { return __snapshot_fstat(fd, &info) == 0; });
  found.resize(count);
  const std::string_view all = model_.working().view();
  const std::string_view wanted = all.substr(std::min(extent.start, all.size()), extent.length);
  if (found != wanted) throw Mismatch("pread gave " + difference(found, wanted, extent.start));
  expect(info.st_size == std::ssize(all), "fstat gave the wrong length");
}

void Actor::truncate(std::uint64_t length) {
  const int fd = descriptor();
  call("ftruncate", [&] { return __snapshot_ftruncate(fd, length) == 0; });
  model_.resize(length);
  changed_through_descriptor();
}

void Actor::allocate(Extent extent, bool punches) {
  const int fd = descriptor();
  const int mode = punches ? FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE : 0;
  call("fallocate",
       [&] { return __snapshot_fallocate(fd, mode, extent.start, extent.length) == 0; });
  punches ? model_.zero(extent) : model_.resize(std::max(model_.working().length, extent.end()));
  changed_through_descriptor();
}

// Mappings

Actor::Mapping& Actor::mapping_for(std::uint64_t at) {
  if (!is_mapped()) map({0, longest_file});
  const auto found = std::ranges::find_if(
      mappings_, [&](const Mapping& mapping) { return mapping.extent.contains(at); });
  return found != mappings_.end() ? *found : mappings_[at % mappings_.size()];
}

bool Actor::overlaps_mapping(Extent extent, const Mapping* except) const {
  return std::ranges::any_of(mappings_, [&](const Mapping& mapping) {
    return &mapping != except && mapping.extent.overlaps(extent);
  });
}

void Actor::map(Extent extent) {
  const int fd = descriptor();
  if (!is_managed_) injector_.harm = {};
  void* address = nullptr;
  const int error = attempt([&] {
    address = __snapshot_mmap(nullptr, extent.length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                              extent.start);
    return address != MAP_FAILED;
  });
  is_managed_ = region::is_any_managed();
  if (!is_managed_) injector_.harm = {};
  was_refused_ = error == ENOTSUP && overlaps_mapping(extent, nullptr);  // For a second address.
  if (was_refused_) return;
  if (error != 0) throw Failure(error, "mmap");
  mappings_.push_back({static_cast<char*>(address), extent});
  check_mappings();
}

void Actor::unmap(const Step& step) {
  if (!is_mapped()) return;
  Mapping& chosen = mapping_for(step.at);
  const auto [address, whole] = chosen;
  const Extent gone = whole.contains(step.at) ? whole_pages(extent_of(step)).within(whole) : whole;
  char* start = address + (gone.start - whole.start);
  letting_go(fd_ < 0 && mappings_.size() == 1 && gone == whole, "munmap",
             [&] { return __snapshot_munmap(start, gone.length) == 0; });
  chosen.extent = Extent::between(whole.start, gone.start);
  mappings_.push_back({start + gone.length, whole.from(gone.end())});
  std::erase_if(mappings_, [](const Mapping& mapping) { return mapping.extent.empty(); });
}

void Actor::remap(const Step& step) {
  Mapping& mapping = mapping_for(step.at);
  const Extent extent = whole_pages(extent_of({.at = mapping.extent.start, .size = step.size}));
  void* address = nullptr;
  const int error = attempt([&] {
    address = __snapshot_mremap(mapping.address, mapping.extent.length, extent.length,
                                MREMAP_MAYMOVE, nullptr);
    return address != MAP_FAILED;
  });
  was_refused_ = error == ENOTSUP && overlaps_mapping(extent, &mapping);
  if (was_refused_) return;
  if (error != 0) throw Failure(error, "mremap");
  mapping = {static_cast<char*>(address), extent};
}

// Stores and commits

void Actor::as(Writer writer, const std::function<void()>& job) {
  if (writer == main_thread) return job();
  if (writer == ended_thread) return std::thread(job).join();
  if (!worker_) worker_.emplace();
  worker_->run(job);
}

void Actor::store(const Step& step, Writer writer, bool escapes) {
  const auto [address, mapped] = mapping_for(step.at);
  const Extent room = mapped.within({0, model_.working().length});
  if (room.empty()) return;
  const std::uint64_t at = room.contains(step.at) ? step.at : room.start + (step.at % room.length);
  const std::string bytes = next_bytes(std::clamp(step.size, 1UL, room.end() - at));
  char* to = address + (at - mapped.start);
  call("store", [&] {
    as(writer, [&] {
      std::ranges::copy(bytes, to);
      const bool is_seen = conditions_.tracking == Tracking::pages ||
                           (escapes && conditions_.tracking == Tracking::automatic &&
                            __snapshot_escape(to, nullptr, nullptr) != 0);
      has_escaped_ |= is_seen;
      if (!is_seen) abi::mark(to, bytes.size() - (conditions_.forgets_last_byte ? 1 : 0));
    });
    return true;
  });
  model_.write(at, bytes, writer);
}

void Actor::commit(unsigned flags, Writer writer) {
  const char* address = mapping_for(0).address;
  if (!model_.defines_commit_by(writer)) flags &= ~SNAPSHOT_THREAD;
  const bool is_own = (flags & SNAPSHOT_THREAD) != 0;
  const bool must_fail = injector_.harm.must_refuse_commits;
  model_.begin_commit(is_own ? writer : 0);
  const int error = attempt([&] {
    int error = 0;
    as(writer, [&] { error = snapshot_commit(address, flags) == 0 ? 0 : errno; });
    return (errno = error) == 0;
  });
  // A mark that found no memory is left to a page scan, too.
  if (is_own && error == ENOTSUP &&
      (conditions_.tracking == Tracking::pages || has_escaped_ || injector_.has_struck())) {
    model_.cancel_commit();
    commit(0, writer);
    was_refused_ = true;
    return;
  }
  if (error != 0) throw Failure(error, "commit");
  expect(!must_fail, "a commit worked after a flush had failed");
  expect(!is_own || conditions_.tracking != Tracking::pages, "page tracking told threads apart");
  model_.end_commit();
  has_escaped_ &= is_own;
}

void Actor::rollback() {
  const char* address = mapping_for(0).address;
  const int fd = descriptor();
  call("rollback", [&] { return snapshot_rollback(address) == 0; });
  return_to_commit(fd);
}

// Names

std::vector<std::string> Actor::names() const {
  std::vector<std::string> found;
  for (std::uint64_t name = 0; name < name_count; ++name) {
    const std::filesystem::path path = folder_ / std::to_string(name);
    if (exists(path)) found.push_back(path);
  }
  expect(!found.empty(), "the file has no name left");
  return found;
}

void Actor::change_name(const Step& step) {
  const std::vector<std::string> paths = names();
  const std::string& from = paths[step.at % paths.size()];
  const std::string to = folder_ / std::to_string(step.size % name_count);
  if (step.action == Action::unlink) {
    if (paths.size() == 1) return;
    call("unlink", [&] { return __snapshot_unlink(from.c_str()) == 0; });
    return expect(!std::filesystem::exists(from), "unlink left the name");
  }
  if (std::filesystem::exists(to)) return;
  const bool links = step.action == Action::link;
  const int error = attempt(
      [&] { return (links ? __snapshot_link : __snapshot_rename)(from.c_str(), to.c_str()) == 0; });
  was_refused_ = links && error == EMLINK;  // tmpfs has extended attributes since Linux 6.6.
  if (was_refused_) return;
  if (error != 0) throw Failure(error, links ? "link" : "rename");
  expect(std::filesystem::exists(to) && std::filesystem::exists(from) == links, "wrong names");
}

std::string Actor::next_bytes(std::size_t count) {
  // Some are all zeros, as a new part of a file is.
  const bool is_zero = seed_ % 8 == 7;
  std::string bytes(count, '\0');
  for (std::size_t at = 0; at < count && !is_zero; ++at) {
    bytes[at] = static_cast<char>((seed_ * 37) + at + (at >> 8));
  }
  return bytes;
}

}  // namespace snapshot::test
