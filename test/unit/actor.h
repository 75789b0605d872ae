// Takes a script's steps through the runtime, and keeps the model beside them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "faults.h"
#include "model.h"
#include "script.h"
#include "worker.h"

namespace snapshot::test {

// The runtime and the model disagree.
struct Mismatch : std::runtime_error {
  using runtime_error::runtime_error;
};

// A call of the program's failed.
struct Failure : std::system_error {
  Failure(int code, const char* call) : system_error(code, std::generic_category(), call) {}
};

class Actor {
 public:
  Actor(const Conditions& conditions, std::filesystem::path folder, Model& model,
        Injector& injector);

  // Throws a Mismatch or a Failure. `seed` makes the bytes that it writes.
  void take(const Step& step, std::uint64_t seed);

  // Compares the mappings with the model.
  void check_mappings() const;

  [[nodiscard]] bool is_mapped() const { return !mappings_.empty(); }

  // Whether the last step was refused for a good reason, and so has a message.
  [[nodiscard]] bool was_refused() const { return was_refused_; }

  static constexpr const char* first_name = "0";

 private:
  struct Mapping {
    char* address;
    Extent extent;  // In the file: whole pages.
  };

  // Makes one call of the program's, which faults may strike. Returns errno if it fails, or 0.
  int attempt(const std::function<bool()>& call);
  void call(const char* name, const std::function<bool()>& call);

  int descriptor();
  std::string read_all(int fd);
  void return_to_commit(int fd);
  void changed_through_descriptor();
  // For a call that may take the last descriptor or mapping away.
  void letting_go(bool is_last, const char* name, const std::function<bool()>& call);

  Mapping& mapping_for(std::uint64_t at);
  [[nodiscard]] bool overlaps_mapping(Extent extent, const Mapping* except) const;
  void map(Extent extent);
  void unmap(const Step& step);
  void remap(const Step& step);
  void close();

  void as(Writer writer, const std::function<void()>& job);
  void store(const Step& step, Writer writer, bool escapes = false);
  void commit(unsigned flags, Writer writer);
  void rollback();
  void write(Extent extent);
  void read(Extent extent);
  void truncate(std::uint64_t length);
  void allocate(Extent extent, bool punches);

  [[nodiscard]] std::vector<std::string> names() const;
  void change_name(const Step& step);

  std::string next_bytes(std::size_t count);

  const Conditions& conditions_;
  std::filesystem::path folder_;
  Model& model_;
  Injector& injector_;
  std::optional<Worker> worker_;
  std::vector<Mapping> mappings_;
  int fd_ = -1;
  bool is_managed_ = false;
  bool has_escaped_ = false;
  bool was_refused_ = false;
  std::uint64_t seed_ = 0;
};

}  // namespace snapshot::test
