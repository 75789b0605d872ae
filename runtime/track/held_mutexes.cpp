#include "track/held_mutexes.h"

#include <pthread.h>

#include <array>
#include <cstddef>

namespace snapshot::track {
namespace {

using engine::Change;

// An unlocked mutex is all zeros but for its kind.
constexpr Extent kind = {offsetof(pthread_mutex_t, __data.__kind), sizeof(int)};
constexpr std::array<Extent, 2> state = {Extent::between(0, kind.start),
                                         Extent::between(kind.end(), sizeof(pthread_mutex_t))};
constexpr std::array<std::byte, sizeof(pthread_mutex_t)> zeros{};

Status cut(Vector<Change>& changes, Extent hole, FunctionRef<Status(Extent)> visit) {
  // Backwards, so that what this and the visitor add at the end is not looked at.
  for (std::size_t index = changes.size(); index-- > 0;) {
    const auto [target, bytes] = changes[index];
    if (!target.overlaps(hole)) continue;
    changes[index] = changes.back();
    changes.pop();
    for (const Extent kept : {Extent::between(target.start, hole.start), target.from(hole.end())}) {
      if (!kept.empty()) TRY(changes.push({kept, bytes + (kept.start - target.start)}));
    }
    TRY(visit(target.within(hole)));
  }
  return Status::ok();
}

}  // namespace

Status HeldMutexes::add(std::uint64_t offset) {
  std::uint64_t* users = users_.find_or_add(offset);
  if (users == nullptr) return out_of_memory;
  ++*users;
  return Status::ok();
}

void HeldMutexes::remove(std::uint64_t offset) {
  std::uint64_t* users = users_.find(offset);
  if (users != nullptr && --*users == 0) users_.erase(offset);
}

Status HeldMutexes::unlock_in(Vector<Change>& changes) const {
  for (const auto& [offset, users, next] : users_) {
    for (const Extent part : state) {
      TRY(cut(changes, {offset + part.start, part.length},
              [&](Extent run) { return changes.push({run, zeros.data()}); }));
    }
  }
  return Status::ok();
}

Status HeldMutexes::cut_from(Vector<Change>& changes, FunctionRef<Status(Extent)> visit) const {
  for (const auto& [offset, users, next] : users_) {
    TRY(cut(changes, {offset, sizeof(pthread_mutex_t)}, visit));
  }
  return Status::ok();
}

}  // namespace snapshot::track
