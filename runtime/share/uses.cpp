#include "share/uses.h"

#include <pthread.h>
#include <semaphore.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "arch/arch.h"

namespace snapshot::share {
namespace {

using engine::Change;

// How glibc lays an object out. It is idle when the bytes of its state are zeros.
struct Layout {
  std::uint64_t size = 0;
  std::array<Extent, 2> state;
};

constexpr Layout all_but(std::uint64_t size, Extent kept) {
  return {size, {Extent::between(0, kept.start), Extent::between(kept.end(), size)}};
}

// Two bits of this byte are a condition's attributes, and the others count its waiters.
constexpr Extent condition_flags = {offsetof(pthread_cond_t, __data.__wrefs), 1};
constexpr std::array<std::byte, 4> flag_values = {std::byte{0}, std::byte{1}, std::byte{2},
                                                  std::byte{3}};
constexpr std::array<std::byte, sizeof(pthread_rwlock_t)> zeros{};

constexpr std::array<Layout, 6> layouts = {
    Layout{},
    all_but(sizeof(pthread_mutex_t), {offsetof(pthread_mutex_t, __data.__kind), sizeof(int)}),
    all_but(sizeof(pthread_cond_t), condition_flags),
    Layout{sizeof(pthread_rwlock_t), {Extent{0, offsetof(pthread_rwlock_t, __data.__shared)}}},
    // Five numbers: those who have come, the round, the count, an attribute, those who have left.
    Layout{sizeof(pthread_barrier_t), {Extent{0, 8}, Extent{16, 4}}},
    // The value, and then the number of waiters.
    Layout{sizeof(sem_t), {Extent{4, 4}}},
};

const Layout& layout_of(const Use& use) {
  return layouts[static_cast<std::size_t>(use.kind) % layouts.size()];
}

// Visits the parts of the object, counted from its start, that differ when it is not idle.
template <class Visitor>  // Status(Extent, const std::byte* idle)
Status for_each_part(const Use& use, Visitor visit) {
  for (const Extent part : layout_of(use).state) TRY(visit(part, zeros.data()));
  if (use.kind != Kind::condition) return Status::ok();
  return visit(condition_flags, &flag_values[use.flags % flag_values.size()]);
}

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

Extent Use::extent() const { return {offset, layout_of(*this).size}; }

Status Uses::add(Kind kind, std::uint64_t offset, const void* object, Thread thread, Use*& use) {
  std::uint32_t index = std::min({first_free_, end_, most});
  while (index < most && places_[index].kind != Kind::none) ++index;
  if (index == most) {
    return Status::refused(EAGAIN, Subject::none,
                           "%u locks in it are in use at once, and no more can be", most);
  }
  use = &places_[index];
  *use = {offset, thread, Kind::none, Use::State::busy, 0};
  if (kind == Kind::condition) {
    arch::copy_unseen(mutable_bytes_of(use->flags).data(),
                      static_cast<const std::byte*>(object) + condition_flags.start, 1);
  }
  end_ = std::max(end_, index + 1);
  // The process may be killed anywhere. Only the compiler can reorder these for a kill, which keeps
  // exactly the stores that came before it in the program.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  use->kind = kind;
  first_free_ = index + 1;
  return Status::ok();
}

void Uses::remove(Use& use) {
  first_free_ = std::min(first_free_, static_cast<std::uint32_t>(&use - places_.data()));
  use.kind = Kind::none;
  while (!places().empty() && places().back().kind == Kind::none) end_ = places().size() - 1;
}

void Uses::finish(Use& use, void* object) {
  const auto is_alike = [&](const Use& other) {
    return &other != &use && (use.kind != Kind::semaphore || other.state == Use::State::done);
  };
  const bool is_last = find(use.offset, is_alike) == nullptr;
  if (is_last && use.kind == Kind::semaphore) {
    use.state = Use::State::done;
    return;
  }
  // An unlocked mutex is idle as it is, and libc may lock it again for a waiter on a condition.
  if (is_last && use.kind != Kind::mutex) make_idle(use, object);
  remove(use);
}

void Uses::make_idle(const Use& use, void* object) {
  // The visitor cannot fail.
  best_effort(for_each_part(use, [&](Extent part, const std::byte* idle) {
    if (!part.empty())
      arch::copy_unseen(static_cast<std::byte*>(object) + part.start, idle, part.length);
    return Status::ok();
  }));
}

Status Uses::make_idle_in(Vector<Change>& changes) {
  for (const Use& use : places()) {
    TRY(for_each_part(use, [&](Extent part, const std::byte* idle) {
      return cut(changes, {use.offset + part.start, part.length},
                 [&](Extent run) { return changes.push({run, idle}); });
    }));
  }
  return Status::ok();
}

Status Uses::cut_from(Vector<Change>& changes, FunctionRef<Status(Extent)> visit) {
  for (const Use& use : places()) TRY(cut(changes, use.extent(), visit));
  return Status::ok();
}

}  // namespace snapshot::share
