// zlib inflates each value straight into the file, through a pointer hidden in a z_stream. See
// window.h. With -DMARK the program says so. `once FILE` takes one step, and prints the offset and
// the length of what zlib wrote.

#include <zlib.h>

#ifdef MARK
#include <snapshot/snapshot.h>
#endif

#include "window.h"

namespace {

Table::Slot& advance(Table& table) {
  Table::Slot& slot = table.advance();
  const std::string value = value_of(table.step);
  std::array<Bytef, 512> packed{};
  uLongf packed_size = packed.size();
  const auto* bytes = reinterpret_cast<const Bytef*>(value.data());
  require(compress(packed.data(), &packed_size, bytes, value.size()) == Z_OK, "compress");

  z_stream stream{};
  stream.next_in = packed.data();
  stream.avail_in = packed_size;
  stream.next_out = reinterpret_cast<Bytef*>(slot.value.data());
  stream.avail_out = slot.value.size();
  require(inflateInit(&stream) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END, "inflate");
  inflateEnd(&stream);
#ifdef MARK
  require(snapshot_mark(slot.value.data(), stream.total_out) == 0, "snapshot_mark");
#endif
  return slot;
}

}  // namespace

int main(int, char** argv) {
  const std::string_view verb = argv[1];
  Table& table = map_file<Table>(argv[2]);
  if (verb == "dump") {
    table.dump();
  } else if (verb == "once") {
    const Table::Slot& slot = advance(table);
    commit(table);
    std::printf("%td %zu\n", slot.value.data() - reinterpret_cast<char*>(&table), slot.length);
  } else {
    for (;; advance(table)) {
      commit(table);
      acknowledge(table.step);
    }
  }
}
