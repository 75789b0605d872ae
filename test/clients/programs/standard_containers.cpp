// The standard library's containers, in a file at a fixed address. See window.h.
// Parts of them are compiled into libstdc++, where the pass never sees their stores.

#include <bit>
#include <list>
#include <map>
#include <unordered_map>
#include <utility>

#include "window.h"

namespace {

// Blocks whose sizes are powers of two, with a free list for each size.
class Heap {
 public:
  void* allocate(std::size_t size) {
    void*& head = free_[order_of(size)];
    if (head != nullptr) {
      return std::exchange(head, *static_cast<void**>(head));
    }
    const std::size_t offset = std::exchange(used_, used_ + (std::size_t{1} << order_of(size)));
    require(used_ <= bytes_.size(), "the heap is full");
    return &bytes_[offset];
  }

  void deallocate(void* block, std::size_t size) {
    *static_cast<void**>(block) = std::exchange(free_[order_of(size)], block);
  }

 private:
  static std::size_t order_of(std::size_t size) { return std::bit_width((size - 1) | 15); }

  std::size_t used_;
  std::array<void*, 32> free_;
  alignas(16) std::array<char, 1 << 20> bytes_;
};

Heap* heap;

template <class T>
struct Allocator {
  using value_type = T;

  Allocator() = default;
  template <class U>
  Allocator(const Allocator<U>&) {}

  // NOLINTBEGIN(bugprone-sizeof-expression): a hash table allocates arrays of pointers.
  T* allocate(std::size_t n) { return static_cast<T*>(heap->allocate(n * sizeof(T))); }
  void deallocate(T* block, std::size_t n) { heap->deallocate(block, n * sizeof(T)); }
  // NOLINTEND(bugprone-sizeof-expression)
  bool operator==(const Allocator&) const = default;
};

using String = std::basic_string<char, std::char_traits<char>, Allocator<char>>;
using Record = std::pair<const long, String>;

struct Containers {
  // Short enough to need no allocator, so this can be the std::string that libstdc++ compiles.
  std::string step = "0";
  std::map<long, String, std::less<>, Allocator<Record>> map;
  std::list<Record, Allocator<Record>> list;
  std::unordered_map<long, String, std::hash<long>, std::equal_to<>, Allocator<Record>> hash;

  [[nodiscard]] long last_step() const { return std::atol(step.c_str()); }

  long advance() {
    const long next = last_step() + 1;
    step.replace(0, step.size(), std::to_string(next));
    const Record record(key_of(next), value_of(next));
    map.insert(record);
    list.push_back(record);
    hash.insert(record);
    if (next > window_size) {
      map.erase(key_of(next - window_size));
      list.pop_front();
      hash.erase(key_of(next - window_size));
    }
    if (next % 16 == 0) {
      hash.rehash(next % 500);
      // Neither changes the list in the end, but both relink it inside libstdc++.
      list.reverse();
      list.sort([](const Record& a, const Record& b) {
        return std::atol(a.second.c_str()) < std::atol(b.second.c_str());
      });
    }
    return next;
  }

  void dump() const {
    begin_dump(last_step());
    for (auto record = map.rbegin(); record != map.rend(); ++record) {
      dump_record("map", record->first, map.at(record->first));
    }
    for (const auto& [key, value] : list) {
      dump_record("list", key, value);
    }
    for (const auto& [key, value] : hash) {
      dump_record("hash", key, hash.at(key));
    }
  }
};

struct File {
  Containers* containers;
  Heap heap;
};

}  // namespace

int main(int, char** argv) {
  File& file = map_file<File>(argv[2], reinterpret_cast<void*>(0x2000'0000'0000));
  heap = &file.heap;
  if (std::string_view(argv[1]) == "dump") {
    file.containers->dump();
    return 0;
  }
  if (file.containers == nullptr) {
    file.containers = new (heap->allocate(sizeof(Containers))) Containers;
  }
  for (long step = file.containers->last_step();; step = file.containers->advance()) {
    commit(file);
    acknowledge(step);
  }
}
