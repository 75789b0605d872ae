/* A program that commits to a file on a disk. docs/models.md says how to run it. */

#define WORDS 3
#define FIRST_RECORD 1
#define FIRST_LOG_LENGTH 3 /* The header, a record and a seal. */
#define CELLS 5            /* The longest log. */

#include "shared/choices.pml"
#include "shared/sets.pml"
#include "shared/device.pml"
#include "shared/promises.pml"
#include "shared/records.pml"
#include "shared/program.pml"
#include "shared/engine.pml"
#include "shared/plan.pml"
#include "disk/engine.pml"
#include "disk/recovery.pml"

inline choose_scenario() {
  if       /* name, threads, steps, length, what is allowed */
  :: scenario(commits, 1, 3, 2, RELAXED | LARGE | CHECKPOINT)
  :: scenario(lengths, 1, 4, 2, RESIZE | CHECKPOINT)
  :: scenario(holes, 1, 2, 2, RELAXED | HOLES | RESIZE)
  :: scenario(in_place, 1, 3, 2, IN_PLACE | RELAXED | RESIZE)
  :: scenario(threads, 2, 3, 2, RESIZE)
  :: scenario(full_disk, 1, 2, 2, RELAXED | FULL_DISK)
  :: scenario(deaths, 1, 2, 2, RELAXED | RESIZE | HOLES | DEATHS)
  :: scenario(death_beside_a_flush, 2, 2, 1, DEATHS)
  fi
}

/* runtime/region/committer.cpp. */
inline make_commit() {
  choose_words(words);
  choose_holes(holes, words);
  if
  :: is_large = false
  :: may(LARGE) && count(words) > 1 -> is_large = true
  fi;
  begin_commit(n, words, holes, length);
  prepare(n, is_large);
  write_commit(n, number);
  if
  :: number == 0 -> unlock(region_lock)
  :: else ->
    promise_for_kills(n);
    owed = returned;
    unlock_if_own(region_lock, !is_streamed);  /* Others write their commits meanwhile. */
    if
    :: may(RELAXED) && !is_streamed
    :: flush_records(number);
      promise_for_power_cuts(owed);
      pause();
      if
      :: is_streamed
      :: !is_streamed -> lock(region_lock)
      fi;
      apply();
      unlock(region_lock)
    fi
  fi
}

inline forget_step() {
  r = 0; at = 0; rest = 0; last_commit = 0; words = 0; holes = 0; n = 0; records = 0; number = 0;
  owed = 0; is_large = false; is_streamed = false
}

inline take_step() {
  lock(region_lock);
  if
  :: may(RESIZE) -> choose_another_length(); resize(); unlock(region_lock)
  :: may(CHECKPOINT) -> checkpoint(); promise_for_power_cuts(returned); unlock(region_lock)
  :: may(IN_PLACE) && length == real_length ->
    choose_words(words);
    begin_commit(n, words, 0, length);
    write_in_place(n);
    promise_for_kills(n);
    promise_for_power_cuts(returned);
    unlock(region_lock)
  :: make_commit()
  fi
}

#define THREAD_VARIABLES                                              \
  byte r, at, rest, last_commit, words, holes, n, records, number, owed; \
  bool is_large, is_streamed
#include "shared/life.pml"
