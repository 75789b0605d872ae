#include "os/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>

#include "base/checksum.h"
#include "base/path.h"
#include "base/vector.h"
#include "os/file.h"
#include "os/place.h"
#include "os/system_call.h"

namespace snapshot::os {

// The Itanium C++ ABI fixes this structure and the function, and both libstdc++ and libc++abi have
// them. The reference is weak, so that the runtime depends on neither.
struct ThreadsExceptions {
  void* caught;
  unsigned uncaught_count;
};
[[gnu::weak, gnu::visibility("default")]] const ThreadsExceptions* threads_exceptions() asm(
    "__cxa_get_globals_fast");

namespace {

// Visits the lines of a file under /proc or /sys, each ended by a null.
Status for_each_line(const char* path, FunctionRef<Status(const char*)> visit) {
  File file;
  TRY(file.open(AT_FDCWD, path, O_RDONLY, Subject::none));
  Vector<char> text;
  for (long count = 1; count > 0;) {
    const std::size_t size = text.size();
    TRY(text.reserve(size + block_size));
    count = system_call(SYS_read, file.fd(), text.end(), block_size);
    TRY(check(count, "read /proc"));
    TRY(text.resize(size + count));
  }
  std::ranges::replace(text, '\n', '\0');
  for (const char* line = text.begin(); line < text.end(); line += std::strlen(line) + 1) {
    TRY(visit(line));
  }
  return Status::ok();
}

// Leaves `number` as it is if the text does not begin with one.
template <class Number>
void parse(std::string_view text, Number& number) {
  std::from_chars(text.data(), text.data() + text.size(), number);
}

// The lowest number in the files called `name` from `group` up to `root`.
std::uint64_t cgroup_limit(std::string_view root, std::string_view group, std::string_view name) {
  std::uint64_t lowest = UINT64_MAX;
  for (bool more = true; more; group.remove_suffix(more ? group.size() - group.rfind('/') : 0)) {
    more = group.starts_with('/');
    Path path;
    if (!path.assign({root, group, name}).is_ok()) continue;
    // Not every level has the file, and one that says "max" has no limit.
    best_effort(for_each_line(path.c_str(), [&](const char* line) {
      std::uint64_t limit = lowest;
      parse(line, limit);
      lowest = std::min(lowest, limit);
      return Status::ok();
    }));
  }
  return lowest;
}

// Tries every number that a descriptor can have. The limit may be a million, so one poll first
// rules out the closed ones among many.
bool any_possible_descriptor(FunctionRef<bool(int)> test) {
  rlimit limit{};
  arch::system_call(SYS_getrlimit, {RLIMIT_NOFILE, as_argument(&limit)});
  std::array<pollfd, 256> batch{};
  for (rlim_t first = 0; first < limit.rlim_cur; first += batch.size()) {
    const auto part = std::span(batch).first(std::min(batch.size(), limit.rlim_cur - first));
    for (auto fd = static_cast<int>(first); pollfd & one : part) one = {fd++, 0, 0};
    timespec no_wait{};
    system_call(SYS_ppoll, part.data(), part.size(), &no_wait, nullptr, 0);
    for (const pollfd& one : part) {
      if ((one.revents & POLLNVAL) == 0 && test(one.fd)) return true;
    }
  }
  return false;
}

constexpr std::uint64_t signal_bit(int signal) { return std::uint64_t{1} << (signal - 1); }

}  // namespace

int process_id() { return static_cast<int>(arch::system_call(SYS_getpid, {})); }

int thread_id() { return static_cast<int>(system_call(SYS_gettid)); }

std::uint64_t time_on(int clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (time.tv_sec * std::uint64_t{1'000'000'000}) + time.tv_nsec;
}

unsigned effective_user() { return static_cast<unsigned>(arch::system_call(SYS_geteuid, {})); }

std::uint64_t random_number() {
  // Salts need only differ, so the clock will do if the kernel has no entropy yet.
  std::uint64_t number = 0;
  if (system_call(SYS_getrandom, &number, sizeof number, GRND_NONBLOCK) > 0) return number;
  timespec now{};
  arch::system_call(SYS_clock_gettime, {CLOCK_REALTIME, as_argument(&now)});
  return (now.tv_sec * std::uint64_t{1'000'000'000}) + now.tv_nsec;
}

std::uint64_t boot_id() {
  std::uint64_t id = 0;
  // Without /proc it stays 0.
  best_effort(for_each_line("/proc/sys/kernel/random/boot_id", [&](const char* line) {
    id = checksum(std::as_bytes(std::span(line, std::strlen(line))), 0);
    return Status::ok();
  }));
  return id;
}

void sleep(unsigned milliseconds) {
  const timespec time = {.tv_sec = milliseconds / 1000,
                         .tv_nsec = milliseconds % 1000 * 1'000'000L};
  arch::system_call(SYS_nanosleep, {as_argument(&time)});
}

void print_error(std::string_view text) {
  system_call(SYS_write, STDERR_FILENO, text.data(), text.size());
}

void exit_at_once(int status) {
  for (;;) arch::system_call(SYS_exit_group, {status});
}

bool may_execute(int folder, const char* path) {
  struct stat info{};
  return system_call(SYS_newfstatat, folder, path, &info, 0) == 0 && S_ISREG(info.st_mode) &&
         system_call(SYS_faccessat, folder, path, X_OK) == 0;
}

bool is_unwinding() {
  const ThreadsExceptions* exceptions =
      threads_exceptions != nullptr ? threads_exceptions() : nullptr;
  return exceptions != nullptr && exceptions->uncaught_count != 0;
}

bool try_read(std::uint64_t address, MutableBytes to) {
  const iovec local = {to.data(), to.size()};
  const iovec remote = {pointer_to(address), to.size()};
  return system_call(SYS_process_vm_readv, process_id(), &local, 1, &remote, 1, 0) ==
         static_cast<long>(to.size());
}

bool is_single_threaded() {
  if (__libc_single_threaded != 0) return true;
  constexpr nlink_t links_of_one_thread = 3;  // ".", ".." and the thread.
  struct stat info{};
  return stat_at(AT_FDCWD, "/proc/self/task", info).is_ok() && info.st_nlink == links_of_one_thread;
}

std::uint64_t memory_limit() {
  struct sysinfo machine{};
  std::uint64_t limit = UINT64_MAX;
  if (system_call(SYS_sysinfo, &machine) == 0) limit = machine.totalram * machine.mem_unit;
  // Without cgroups, the machine is the limit.
  best_effort(for_each_line("/proc/self/cgroup", [&](const char* line) {
    constexpr std::string_view version_1 = ":memory:";
    constexpr std::string_view version_2 = "0::";
    if (const std::size_t at = std::string_view(line).find(version_1);
        at != std::string_view::npos) {
      limit = std::min(limit, cgroup_limit("/sys/fs/cgroup/memory", line + at + version_1.size(),
                                           "/memory.limit_in_bytes"));
    } else if (std::string_view(line).starts_with(version_2)) {
      for (const char* name : {"/memory.max", "/memory.high"}) {
        limit = std::min(limit, cgroup_limit("/sys/fs/cgroup", line + version_2.size(), name));
      }
    }
    return Status::ok();
  }));
  return limit;
}

bool any_descriptor(FunctionRef<bool(int)> test) {
  File folder;
  long size = -1;
  if (folder.open(AT_FDCWD, "/proc/thread-self/fd", O_RDONLY | O_DIRECTORY, Subject::none)
          .is_ok()) {
    size = 1;
  }
  alignas(dirent64) std::array<char, block_size> entries;
  while (size > 0) {
    size = system_call(SYS_getdents64, folder.fd(), entries.data(), entries.size());
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      int fd = -1;
      parse(entry->d_name, fd);
      if (fd >= 0 && test(fd)) return true;
      at += entry->d_reclen;
    }
  }
  // There may be no /proc, or no descriptor to spare for reading it.
  return size < 0 && any_possible_descriptor(test);
}

bool may_have_shared_mapping(std::uint64_t inode) {
  // The interface of PROCMAP_QUERY, which Debian 12's headers lack.
  constexpr std::uint64_t next_shared = 0x18;
  struct Query {
    std::uint64_t size = sizeof(Query);
    std::uint64_t flags = next_shared;
    std::uint64_t address = 0;
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::array<std::uint64_t, 3> unused{};
    std::uint64_t inode = 0;
    std::array<std::uint64_t, 4> unwanted{};
  } query;
  File maps;
  if (!maps.open(AT_FDCWD, "/proc/thread-self/maps", O_RDONLY, Subject::none).is_ok()) return true;
  for (;; query = {.address = query.end}) {
    const long result = system_call(SYS_ioctl, maps.fd(), _IOWR('f', 17, Query), &query);
    if (result != 0 || query.inode == inode) return result != -ENOENT;
  }
}

Status for_each_mapping(FunctionRef<Status(const KernelMapping&)> visit) {
  return for_each_line("/proc/thread-self/maps", [&](const char* line) {
    KernelMapping mapping;
    std::uint64_t end = 0;
    std::array<char, 5> rights{};
    unsigned device_major = 0;
    unsigned device_minor = 0;
    int path_at = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers.
    if (std::sscanf(line, "%lx-%lx %4s %lx %x:%x %lu %n", &mapping.range.start, &end, rights.data(),
                    &mapping.offset, &device_major, &device_minor, &mapping.inode, &path_at) != 7) {
      return Status::ok();
    }
    mapping.range.length = end - mapping.range.start;
    mapping.device = makedev(device_major, device_minor);
    mapping.is_shared = rights[3] == 's';
    mapping.protection = (rights[0] == 'r' ? PROT_READ : 0) | (rights[1] == 'w' ? PROT_WRITE : 0) |
                         (rights[2] == 'x' ? PROT_EXEC : 0);
    mapping.path = line + path_at;
    return visit(mapping);
  });
}

SignalBlock::SignalBlock() {
  // Also left open is the one by which glibc makes every thread follow a setuid, since the caller
  // waits.
  const std::uint64_t blocked =
      ~(signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) |
        signal_bit(SIGTRAP) | signal_bit(SIGSYS) | signal_bit(__SIGRTMIN + 1));
  arch::system_call(SYS_rt_sigprocmask,
                    {SIG_BLOCK, as_argument(&blocked), as_argument(&previous_), sizeof blocked});
}

SignalBlock::~SignalBlock() {
  arch::system_call(SYS_rt_sigprocmask,
                    {SIG_SETMASK, as_argument(&previous_), 0, sizeof previous_});
}

}  // namespace snapshot::os
