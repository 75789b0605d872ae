// The runtime's small structures, each against a model that is too simple to be wrong.

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "base/extent_set.h"
#include "base/hash_map.h"
#include "calls.h"
#include "generators.h"
#include "log/batch.h"
#include "os/ration.h"
#include "scratch.h"
#include "share/uses.h"
#include "track/address_map.h"
#include "track/dirty_set.h"
#include "track/tracker.h"
#include "user/path_list.h"

namespace snapshot {

std::ostream& operator<<(std::ostream& out, Extent extent) {
  return out << extent.start << '+' << extent.length;
}

namespace test {
namespace {

constexpr std::uint64_t space = 4 * block_size;

// Not empty, and within the space. Many begin or end at the edge of a line.
rc::Gen<Extent> extents() {
  const auto numbers = rc::gen::oneOf(
      below(130UL), below(space),
      rc::gen::map(below(space / line_size), [](std::uint64_t line) { return line * line_size; }));
  return rc::gen::apply(
      [](std::uint64_t start, std::uint64_t length) {
        return Extent{start, std::max(length, 1UL)}.within({0, space});
      },
      numbers, rc::gen::weightedOneOf<std::uint64_t>({{8, below(130UL)}, {1, numbers}}));
}

template <class T>
std::vector<T> some(const rc::Gen<T>& element) {
  return *rc::gen::container<std::vector<T>>(element);
}

// HashMap

RC_GTEST_PROP(HashMapTest, agrees_with_std_map, ()) {
  HashMap<std::uint64_t> map;
  std::map<std::uint64_t, std::uint64_t> model;
  const std::uint64_t stride = *rc::gen::element(1UL, 4096UL, 1UL << 52);
  // Whole runs of keys, so that it grows several times.
  for (const auto& [choice, keys] : some(rc::gen::pair(below(20), extents()))) {
    if (choice == 0) {
      map.clear();
      model.clear();
    }
    for (std::uint64_t index = keys.start; index < keys.first(2048).end(); ++index) {
      const std::uint64_t key = index * stride;
      const bool is_there = model.contains(key);
      if ((map.find(key) != nullptr) != is_there) RC_FAIL("find is wrong");
      if (choice % 3 == 0) continue;
      *map.find_or_add(key) += index;
      model[key] += index;
    }
  }
  RC_ASSERT(map.size() == model.size());
  RC_ASSERT(std::ranges::all_of(map, [&](const auto& entry) {
    return model.at(entry.key) == entry.value && map.get(entry.key) == entry.value;
  }));
}

TEST(HashMapTest, works_again_after_giving_its_memory_back) {
  HashMap<std::uint64_t> map;
  for (std::uint64_t key = 0; key < 200'000; ++key) *map.find_or_add(key) = key;
  map.clear();
  EXPECT_EQ(map.find(7), nullptr);
  EXPECT_EQ(*map.find_or_add(7), 0);
  EXPECT_EQ(map.size(), 1);
}

// DirtySet. A model has a character for each byte.

std::string fill(track::DirtySet& set) {
  std::string model(space, '.');
  for (const Extent extent : some(extents())) {
    RC_ASSERT(set.add(extent).is_ok());
    model.replace(extent.start, extent.length, extent.length, 'x');
  }
  return model;
}

using Runs = track::DirtySet::Runs;

std::string bytes_in(const track::DirtySet& set, Runs runs = Runs::exact) {
  std::string bytes(space, '.');
  const auto visit = [&](Extent run) {
    RC_ASSERT(!run.empty() && run.first(block_size) == run);
    RC_ASSERT(bytes.find('x', run.start) >= run.end());  // No run overlaps another.
    bytes.replace(run.start, run.length, run.length, 'x');
  };
  set.for_each(visit, runs);
  RC_ASSERT(set.empty() == (bytes.find('x') == std::string::npos));
  return bytes;
}

RC_GTEST_PROP(DirtySetTest, gives_each_byte_that_was_added_once, ()) {
  track::DirtySet set;
  fill(set);
  set.clear();
  const std::string model = fill(set);
  RC_ASSERT(bytes_in(set) == model);
}

RC_GTEST_PROP(DirtySetTest, coarse_runs_add_only_the_gaps_of_dense_blocks, ()) {
  track::DirtySet set;
  std::string model = fill(set);
  const std::uint64_t dense = *below(space / block_size) * block_size;
  const std::uint64_t stride = 2 + *below(30UL);
  for (std::uint64_t at = dense + *below(line_size); at < dense + block_size; at += stride) {
    RC_ASSERT(set.add({at, 1}).is_ok());
    model[at] = 'x';
  }
  RC_ASSERT(bytes_in(set) == model);
  const std::string coarse = bytes_in(set, Runs::coarse);
  for (const Extent block : Pieces({0, space}, block_size)) {
    const std::string exact = model.substr(block.start, block_size);
    std::string span = exact;
    if (const std::size_t first = span.find('x'); first != std::string::npos) {
      std::fill(&span[first], &span[span.rfind('x')], 'x');
    }
    const std::string given = coarse.substr(block.start, block_size);
    RC_ASSERT(given == exact || given == span);
  }
}

RC_GTEST_PROP(DirtySetTest, take_makes_the_union_and_empties_the_other, ()) {
  track::DirtySet set;
  track::DirtySet other;
  std::string model = fill(set);
  std::ranges::transform(model, fill(other), model.begin(), std::ranges::max);
  RC_ASSERT(set.take(other).is_ok());
  RC_ASSERT(bytes_in(set) == model);
  RC_ASSERT(other.empty());
}

RC_GTEST_PROP(DirtySetTest, difference_leaves_out_exactly_the_excepted_bytes, ()) {
  track::DirtySet from;
  track::DirtySet except;
  track::DirtySet difference;
  std::string model = fill(from);
  std::ranges::transform(model, fill(except), model.begin(),
                         [](char byte, char excepted) { return excepted == 'x' ? '.' : byte; });
  RC_ASSERT(difference.add_difference(from, except).is_ok());
  RC_ASSERT(bytes_in(difference) == model);
}

// Batch

RC_GTEST_PROP(BatchTest, later_bytes_win_in_an_overlay_and_in_the_file, ()) {
  const std::string old(space, '.');
  std::string model = old;
  log::Batch batch;
  char letter = '0';
  for (const Extent extent : some(extents())) {
    const std::string bytes(extent.first(block_size).length, ++letter);
    RC_ASSERT(batch.add(extent.start, std::as_bytes(std::span(bytes))).is_ok());
    model.replace(extent.start, bytes.size(), bytes);
  }

  const Extent wanted = *extents();
  std::string overlaid = old.substr(wanted.start, wanted.length);
  batch.overlay(wanted.start, std::as_writable_bytes(std::span(overlaid)));
  RC_ASSERT(overlaid == model.substr(wanted.start, wanted.length));

  const Scratch folder;
  write_file(folder / "file", old);
  os::File file;
  RC_ASSERT(file.open(AT_FDCWD, (folder / "file").c_str(), O_RDWR, Subject::file).is_ok());
  RC_ASSERT(batch.write_to(file).is_ok());
  RC_ASSERT(read_file(folder / "file") == model);
}

TEST(BatchTest, bytes_that_span_a_crowded_page_take_the_place_of_its_pieces) {
  const std::array<std::byte, 100> bytes{};
  log::Batch batch;
  for (const std::uint64_t at : {10, 50, 109}) {
    ASSERT_TRUE(batch.add(block_size + at, Bytes(bytes).first(1)).is_ok());
  }
  EXPECT_TRUE(batch.crowded_span(0, 2).empty());
  EXPECT_TRUE(batch.crowded_span(block_size, 3).empty());
  EXPECT_EQ(batch.crowded_span(block_size, 2), (Extent{block_size + 10, 100}));
  ASSERT_TRUE(batch.add(block_size + 10, bytes).is_ok());
  EXPECT_TRUE(batch.crowded_span(block_size, 1).empty());
}

// The address map. Its pages here lie across the edge of a granule, where nothing is mapped.

RC_GTEST_PROP(AddressMapTest, finds_what_was_last_set_for_each_page, ()) {
  namespace address_map = track::address_map;
  constexpr std::uint64_t pages = 24;
  constexpr std::uint64_t edge = std::uint64_t{4096} << abi::granule_shift;
  constexpr Extent all = {edge - (pages / 2 * block_size), pages * block_size};
  static track::Commons commons;
  static std::array trackers = {track::Tracker(commons), track::Tracker(commons)};
  struct Shown {
    track::Tracker* tracker;
    std::uint64_t offset;
  };
  std::array<Shown, pages> model{};
  const auto set = [](track::View view) {
    RC_ASSERT(address_map::reserve(1).is_ok());
    address_map::set(view);
  };

  set({all});
  for (const auto& [first, count, owner, shift] :
       some(rc::gen::tuple(below(pages), below(6UL), below(4UL), below(2UL)))) {
    const Extent part = Extent{first, count + 1}.within({0, pages});
    track::Tracker* tracker = owner < trackers.size() ? &trackers[owner] : nullptr;
    set({{all.start + (first * block_size), part.length * block_size},
         (first + shift) * block_size,
         tracker});
    for (std::uint64_t page = first; page < part.end(); ++page) {
      model[page] = {tracker, (page + shift) * block_size};
    }
  }

  for (std::uint64_t page = 0; page < pages; ++page) {
    const std::uint64_t address = all.start + (page * block_size);
    const track::View view = address_map::find(address);
    RC_ASSERT(view.range.contains(address) && view.tracker == model[page].tracker);
    if (view.tracker != nullptr) RC_ASSERT(view.offset_of(address) == model[page].offset);
    if (page == 0) continue;
    // Views are as long as they can be.
    const Shown before = model[page - 1];
    const bool continues =
        before.tracker == view.tracker &&
        (view.tracker == nullptr || before.offset + block_size == model[page].offset);
    RC_ASSERT(view.range.contains(address - 1) == continues);
  }

  // A granule answers for the mappings that touch it, too.
  const auto is_any = [](std::span<const Shown> shown) {
    return std::ranges::any_of(shown, [](Shown page) { return page.tracker != nullptr; });
  };
  RC_ASSERT(abi::may_be_managed(pointer_to(edge - 1)) ==
            is_any(std::span(model).first((pages / 2) + 1)));
  RC_ASSERT(abi::may_be_managed(pointer_to(edge)) ==
            is_any(std::span(model).last((pages / 2) + 1)));
  set({all});
}

// Uses

class HeldMutexesTest : public testing::Test {
 protected:
  static constexpr std::uint64_t size = sizeof(pthread_mutex_t);

  // Locks and unlocks some mutexes, and changes some bytes.
  void generate() {
    for (const auto& [index, locks] : some(rc::gen::pair(below(8UL), rc::gen::arbitrary<bool>()))) {
      const std::uint64_t offset = 8 + (index * size);
      if (locks) {
        share::Use* use = nullptr;
        RC_ASSERT(mutexes.add(share::Kind::mutex, offset, &memory[offset], {1, 1}, use).is_ok());
        ++users[offset];
      } else {
        share::Use* use = mutexes.find(offset, [](const share::Use& /*any*/) { return true; });
        if (use != nullptr) mutexes.remove(*use);
        if (--users[offset] <= 0) users.erase(offset);
      }
    }
    RC_ASSERT(mutexes.empty() == users.empty());
    for (std::size_t at = 0; at < memory.size(); ++at)
      memory[at] = static_cast<char>('a' + at % 26);
    std::uint64_t end = 0;
    for (const auto& [gap, length] : some(rc::gen::pair(below(20UL), below(100UL)))) {
      const Extent target = Extent{end + gap, length + 1}.within({0, memory.size()});
      if (target.empty()) break;
      RC_ASSERT(changes.push({target, &std::as_bytes(std::span(memory))[target.start]}).is_ok());
      end = target.end();
    }
  }

  // What the changes make of a file of dots.
  [[nodiscard]] std::string result() const {
    std::string file(memory.size(), '.');
    for (const auto& [target, bytes] : changes) {
      RC_ASSERT(file.find_first_not_of('.', target.start) >= target.end());
      file.replace(target.start, target.length, reinterpret_cast<const char*>(bytes),
                   target.length);
    }
    return file;
  }

  std::unique_ptr<share::Uses> uses = std::make_unique<share::Uses>();
  share::Uses& mutexes = *uses;
  std::map<std::uint64_t, int> users;
  std::string memory = std::string(10 * size, '\0');
  Vector<engine::Change> changes;
};

RC_GTEST_FIXTURE_PROP(HeldMutexesTest, changes_show_held_ones_unlocked_and_of_their_kind, ()) {
  generate();
  std::string model = result();
  for (const auto& [offset, count] : users) {
    const Extent kind = {offset + offsetof(pthread_mutex_t, __data.__kind), sizeof(int)};
    for (std::uint64_t at = offset; at < offset + size; ++at) {
      if (model[at] != '.' && !kind.contains(at)) model[at] = '\0';
    }
  }
  RC_ASSERT(mutexes.make_idle_in(changes).is_ok());
  RC_ASSERT(result() == model);
}

RC_GTEST_FIXTURE_PROP(HeldMutexesTest, cutting_moves_exactly_their_bytes_to_the_visitor, ()) {
  generate();
  const std::string before = result();
  std::string model = before;
  for (const auto& [offset, count] : users) model.replace(offset, size, size, '.');
  std::string restored = model;
  const Status status = mutexes.cut_from(changes, [&](Extent run) {
    restored.replace(run.start, run.length, memory, run.start, run.length);
    return Status::ok();
  });
  RC_ASSERT(status.is_ok());
  RC_ASSERT(result() == model);
  RC_ASSERT(restored == before);
}

// SNAPSHOT_PATHS

using Parts = std::vector<std::string>;

class PathListTest : public testing::Test {
 protected:
  [[nodiscard]] std::string path_of(const Parts& parts) const {
    std::string path = folder.path();
    for (const std::string& part : parts) path += "/" + part;
    return path;
  }

  // Makes a file some folders deep.
  Parts make_file(const Parts& names) {
    Parts parts = *rc::gen::container<Parts>(1 + *below(3UL), rc::gen::elementOf(names));
    const std::filesystem::path path = path_of(parts);
    create_directories(path.parent_path());
    write_file(path, "");
    RC_ASSERT(file.assign({path.native()}).is_ok());
    return parts;
  }

  Scratch folder;
  Path file;
};

bool is_match(std::string_view glob, std::string_view name) {
  if (glob.empty()) return name.empty();
  if (glob[0] == '*' && is_match(glob.substr(1), name)) return true;
  if (name.empty() || (glob[0] != '*' && glob[0] != '?' && glob[0] != name[0])) return false;
  return is_match(glob.substr(glob[0] == '*' ? 0 : 1), name.substr(1));
}

// An entry that names a folder lists all that is in it.
bool lists(std::span<const std::string> entry, std::span<const std::string> file) {
  if (entry.empty() || file.empty()) return entry.empty();
  if (entry[0] == "**") return lists(entry.subspan(1), file) || lists(entry, file.subspan(1));
  return is_match(entry[0], file[0]) && lists(entry.subspan(1), file.subspan(1));
}

bool is_listed(std::string_view list, const Path& file) {
  return user::find_in_list(list, file) != user::Match::none;
}

RC_GTEST_FIXTURE_PROP(PathListTest, file_is_listed_if_an_entry_matches_it_or_a_folder_of_it, ()) {
  const Parts parts = make_file({"a", "ab", "b.db", ".db"});
  const auto globs = rc::gen::elementOf(Parts{"a", "ab", "b.db", "*", "**", "a*", "*.db", "?"});
  std::string list;
  bool is_wanted = false;
  for (int count = *below(4); count > 0; --count) {
    const Parts entry = *rc::gen::container<Parts>(1 + *below(3UL), globs);
    list += path_of(entry) + *rc::gen::elementOf(Parts{":", " : ", "::"});
    is_wanted |= lists(entry, parts);
  }
  RC_ASSERT(is_listed(list, file) == is_wanted);
}

RC_GTEST_FIXTURE_PROP(PathListTest, any_name_can_be_listed_with_backslashes_and_through_a_link,
                      ()) {
  const Parts parts = make_file({"a:b", "[x]", "*", "a b", "back\\slash", "données", "end "});
  create_directory_symlink(folder.path(), folder / "link");
  std::string entry = folder / *rc::gen::elementOf(Parts{"link", ".", "link/link"});
  for (const std::string& part : parts) {
    entry += '/';
    for (const char c : part)
      entry += std::strchr(":[*\\ ", c) ? std::string{'\\', c} : std::string{c};
  }
  RC_ASSERT(is_listed(entry, file));
  RC_ASSERT(!is_listed(entry + "x", file));
}

TEST(ExtentSet, holds_what_was_added_and_not_removed_as_the_fewest_runs) {
  std::minstd_rand random(1);
  ExtentSet set;
  std::string model(80, '-');
  for (int step = 0; step < 2000; ++step) {
    const Extent extent = {random() % 64, random() % 12};
    const bool adds = random() % 2 == 0;
    ASSERT_TRUE((adds ? set.add(extent) : set.remove(extent)).is_ok());
    model.replace(extent.start, extent.length, extent.length, adds ? 'x' : '-');

    std::string held(model.size(), '?');
    const auto paint = [&](Extent run, char mark) {
      held.replace(run.start, run.length, run.length, mark);
      return Status::ok();
    };
    for (const Extent run : set.runs()) {
      ASSERT_EQ(model[run.end()], '-');
      ASSERT_TRUE(paint(run, 'x').is_ok());
    }
    ASSERT_TRUE(
        set.for_each_gap({0, model.size()}, [&](Extent gap) { return paint(gap, '-'); }).is_ok());
    ASSERT_EQ(held, model);
  }
}

TEST(Ration, gives_a_turn_for_each_tick_and_saves_up_a_few) {
  os::Ration ration;
  for (const auto& [tick, expected] :
       {std::pair{1000, 32}, {1001, 1}, {1006, 5}, {2000, 32}, {7, 32}}) {
    int turns = 0;
    for (int tried = 0; tried < 1000; ++tried) turns += ration.take(tick) ? 1 : 0;
    EXPECT_EQ(turns, expected);
  }
}

}  // namespace
}  // namespace test
}  // namespace snapshot
