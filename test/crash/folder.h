// The real folder, on tmpfs, in which the runtime runs. It is the working directory.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "image.h"

namespace snapshot::crash {

inline constexpr std::string_view inner_folder = "inner/";

class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  // Leaves one file, or none if `bytes` is empty, and numbers files from 1 again.
  Image reset(const std::string& name, const std::string& bytes);
  // Replaces all files with the image's, which keep their numbers.
  void restore(const Image& image);

  // Both give numbers to files that are new.
  Names names();
  Image image();

  // 0 for a file that was never in the folder.
  [[nodiscard]] FileNumber number_of(dev_t device, ino_t inode) const;
  // "" or inner_folder.
  [[nodiscard]] std::string name_of_folder(ino_t inode) const { return folders_.at(inode); }

 private:
  void create(const std::string& name, FileNumber number, const Content& content);

  std::filesystem::path path_;
  dev_t device_ = 0;
  std::map<ino_t, std::string> folders_;
  std::map<ino_t, FileNumber> numbers_;
  FileNumber last_number_ = 0;
};

// Throws if a call of the simulator's own failed.
long must(long result, const char* what);

// Reads the whole file, without the runtime.
std::string read_all(int fd);

}  // namespace snapshot::crash
