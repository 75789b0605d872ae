// Files for a test to work on.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

namespace snapshot::test {

// Flushes cost nothing here, and either engine can be asked for.
inline const std::filesystem::path in_memory = "/dev/shm";
inline const std::filesystem::path on_disk = "/var/tmp";

// A new folder, which goes with the object.
class Scratch {
 public:
  explicit Scratch(const std::filesystem::path& parent = in_memory) {
    std::string name = parent / "snapshot-unit-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::system_category());
    path_ = std::filesystem::canonical(name);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path_); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream(path) << bytes;
}

inline std::string read_file(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

}  // namespace snapshot::test
