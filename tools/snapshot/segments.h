// Reads how a program or library is loaded.
#pragma once

#include <elf.h>

#include <string>
#include <vector>

namespace snapshot::command {

// Empty unless `path` can be read and is an ELF file for x86-64.
std::vector<Elf64_Phdr> segments_of(const std::string& path);

}  // namespace snapshot::command
