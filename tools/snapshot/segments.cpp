#include "segments.h"

#include <cstring>
#include <fstream>

namespace snapshot::command {

std::vector<Elf64_Phdr> segments_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_machine != EM_X86_64) {
    return {};
  }
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  file.seekg(header.e_phoff);
  file.read(reinterpret_cast<char*>(segments.data()), segments.size() * sizeof(Elf64_Phdr));
  if (!file) segments.clear();
  return segments;
}

}  // namespace snapshot::command
