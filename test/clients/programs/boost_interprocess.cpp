// Boost.Interprocess containers in a file that shrinks and grows. See window.h.
// `create FILE` dies in the middle of making the file.

#include <boost/interprocess/containers/map.hpp>
#include <boost/interprocess/containers/string.hpp>
#include <boost/interprocess/containers/vector.hpp>
#include <boost/interprocess/managed_mapped_file.hpp>
#include <boost/interprocess/sync/interprocess_mutex.hpp>
#include <csignal>
#include <mutex>

#include "window.h"

namespace {

namespace ipc = boost::interprocess;

using File = ipc::managed_mapped_file;
template <class T>
using Allocator = ipc::allocator<T, File::segment_manager>;
using String = ipc::basic_string<char, std::char_traits<char>, Allocator<char>>;
using Record = std::pair<long, String>;

constexpr std::size_t room = 64 << 10;
constexpr long steps_between_resizes = 24;

struct Store {
  Store(File::segment_manager* heap, bool die) : map(heap), vector(heap) {
    if (die) {
      std::raise(SIGKILL);
    }
  }

  void advance() {
    const String value(value_of(++step).c_str(), map.get_allocator());
    map.emplace(key_of(step), value);
    vector.emplace_back(key_of(step), value);
    if (step > window_size) {
      map.erase(key_of(step - window_size));
      vector.erase(vector.begin());
    }
  }

  ipc::interprocess_mutex mutex;
  long step = 0;
  ipc::map<long, String, std::less<>, Allocator<std::pair<const long, String>>> map;
  ipc::vector<Record, Allocator<Record>> vector;
};

Store& store_in(File& file, bool die = false) {
  return *file.find_or_construct<Store>("store")(file.get_segment_manager(), die);
}

void write(const char* path) {
  {
    File file(ipc::open_or_create, path, room);
    const long step = store_in(file).step;
    require(file.flush(), "flush");
    acknowledge(step);
  }
  while (true) {
    require(File::grow(path, room), "grow");
    {
      File file(ipc::open_only, path);
      Store& store = store_in(file);
      for (long i = 0; i < steps_between_resizes; ++i) {
        const std::scoped_lock lock(store.mutex);
        store.advance();
        require(file.flush(), "flush");
        acknowledge(store.step);
      }
    }
    require(File::shrink_to_fit(path), "shrink_to_fit");
  }
}

void dump(const char* path) {
  File file(ipc::open_only, path);
  // Without Snapshot a kill may leave the segment's own lock held, and find would wait for ever.
  Store* store = file.find_no_lock<Store>("store").first;
  require(store != nullptr, "no store");
  begin_dump(store->step);
  require(file.check_sanity(), "the heap is broken");
  for (const auto& [key, value] : store->map) {
    dump_record("map", key, {value.data(), value.size()});
  }
  for (const auto& [key, value] : store->vector) {
    dump_record("vector", key, {value.data(), value.size()});
  }
  require(store->mutex.try_lock(), "the mutex is held");
  store->mutex.unlock();
}

}  // namespace

int main(int, char** argv) {
  const std::string_view verb = argv[1];
  if (verb == "create") {
    File file(ipc::open_or_create, argv[2], room);
    store_in(file, true);
  } else if (verb == "write") {
    write(argv[2]);
  } else {
    dump(argv[2]);
  }
}
