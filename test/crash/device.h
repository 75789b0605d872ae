// What a device may hold after a crash. This is the whole of what the runtime may assume:
//
// D1. A cell is a sector of a disk, a word of persistent memory, a file's length, its attribute, or
//     one change of names. A cell's changes land whole and in order. Cells land in any order.
// D2. fdatasync settles a file's bytes and length, and fsync its attribute too. Only an fsync of
// the
//     folder settles a name; for a rename, that of the new name.
// D3. On persistent memory, a fence settles its own thread's stores.
// D4. Bytes that a file gains are zero until written. A cut zeroes the rest of the last page, and
//     those zeros may land before the length.
// D5. A kill loses nothing and settles nothing.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "image.h"
#include "trace.h"

namespace snapshot::crash {

enum class Hardware : std::uint8_t { disk, pmem };

struct Cell {
  // Cells of one group tend to share a fate: the bytes of one file, say.
  std::tuple<Event::Kind, FileNumber, std::uint64_t> group;
  unsigned changes = 0;  // That are not settled.
};

// For each cell, how many of those changes reached the device.
using Landing = std::vector<unsigned>;

class Device {
 public:
  Device(Hardware hardware, const Image& image)
      : hardware_(hardware), durable_(image), cached_(image) {}

  // Keeps a pointer to the event.
  void apply(const Event& event);

  [[nodiscard]] const Image& after_kill() const { return cached_; }

  [[nodiscard]] const std::vector<Cell>& cells() const { return cells_; }
  [[nodiscard]] Image after_power_cut(const Landing& landing) const;
  [[nodiscard]] std::string describe_losses(const Landing& landing) const;

 private:
  using CellKey = std::tuple<Event::Kind, FileNumber, std::uint64_t>;

  // The part of an event that falls in one cell.
  struct Change {
    const Event* event = nullptr;
    CellKey key;
    std::uint64_t offset = 0;
    std::string_view bytes{};
    bool is_cut = false;
    bool is_settled = false;  // It stays pending while an earlier change could still affect it.
    std::size_t cell = 0;
    unsigned rank = 0;  // Among its cell's changes.

    [[nodiscard]] bool is_in(const Landing& landing) const {
      return is_settled || rank < landing[cell];
    }
    void apply_to(Image& image) const;
  };

  void add(Change change);
  void add_bytes(const Event& event, std::uint64_t offset, std::string_view bytes);
  void add_length(const Event& event);
  void enlist(Change& change);
  [[nodiscard]] bool covers(const Event& barrier, const Event& event) const;
  void settle(const Event& barrier);
  void retire_settled();

  Hardware hardware_;
  Image durable_;
  Image cached_;
  std::vector<Change> pending_;
  std::vector<Cell> cells_;
  std::map<CellKey, std::size_t> cell_index_;
};

}  // namespace snapshot::crash
