// Each scenario is one process that ends in order. The explorer crashes it at every point.
#include <fcntl.h>

#include <array>

#include "calls.h"
#include "engine/limits.h"
#include "groups.h"
#include "log/format.h"
#include "members.h"
#include "readers.h"
#include "scenario.h"
#include "steps.h"
#include "threads.h"

namespace snapshot::crash {
namespace {

constexpr std::uint64_t usual_length = (3 * block_size) + 100;

void commit_updates(Program& program, int count, unsigned flags = 0) {
  for (int done = 0; done < count; ++done) {
    update(program);
    program.commit(flags);
  }
}

void store_at_end(Program& program) {
  program.map_whole_file();
  program.store(program.length() - 20, program.random().bytes(20));
}

// Small enough to try every state at every point.
void two_words(Program& program) {
  program.open_existing();
  for (int round = 0; round < 3; ++round) {
    program.store(504, program.random().bytes(2 * word_size));
    program.commit();
  }
  program.close();
}

void updates(Program& program) {
  program.open_existing();
  commit_updates(program, 6);
  update(program);
  program.close();
}

// A commit that puts old bytes back makes an earlier record look torn, or unapplied.
void values_return(Program& program) {
  program.open_existing();
  const std::array<std::string, 2> values = {program.random().bytes(24), program.bytes({500, 24})};
  for (int round = 0; round < 8; ++round) {
    program.store(500, values[round % 2]);
    program.commit(program.random().one_in(3) ? SNAPSHOT_THREAD : 0);
  }
  program.close();
}

void creation(Program& program) {
  program.create(usual_length);
  commit_updates(program, 2);
  program.close();
}

void creation_by_writes(Program& program) {
  program.create(0);
  program.write(5000, "x");
  store_at_end(program);
  program.commit(SNAPSHOT_RELAXED);
  commit_updates(program, 1);
  program.close();
}

void creation_without_writes(Program& program) {
  program.create(usual_length);
  program.commit();
  commit_updates(program, 1);
  program.close();
}

void unsynced_file(Program& program) {
  program.open_unsynced(usual_length);
  commit_updates(program, 2);
  program.close();
}

void growth(Program& program) {
  program.open_existing();
  for (int round = 0; round < 4; ++round) {
    const Extent added = {program.length(), program.random().between(20, 6000)};
    round % 2 == 0 ? program.truncate(added.end()) : program.allocate(0, added);
    if (round != 2) store_at_end(program);
    commit_updates(program, 2);
  }
  program.close();
}

void shrinking(Program& program) {
  program.open_existing();
  for (const std::uint64_t length : {9000, 8192, 600, 0}) {
    store_at_end(program);
    program.commit();
    program.truncate(length);
    commit_updates(program, 1);
  }
  program.truncate(usual_length);
  store_at_end(program);
  program.close();
}

// What is cut off and grown again within one commit must come back as zeros.
void shrinking_and_growth(Program& program) {
  program.open_existing();
  for (const std::uint64_t length : {usual_length, usual_length - 1000, usual_length + 1000}) {
    program.truncate(usual_length + 5000);
    program.truncate(usual_length - 2000);
    program.truncate(length);
    store_at_end(program);
    commit_updates(program, 2);
  }
  program.close();
}

// Holes over committed bytes and over new ones, alone and with stores in and beside them.
void holes(Program& program) {
  constexpr int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  program.open_existing();
  for (std::uint64_t round = 0; round < 4; ++round) {
    program.store(block_size - 8, program.random().bytes(block_size + 16));
    program.commit(round == 1 ? SNAPSHOT_RELAXED : 0);
    if (round != 0) update(program);
    program.allocate(punch, {block_size - (round * 100), block_size + (round * 2100)});
    if (round == 2) program.store(block_size + 24, "filled");
    if (round == 3) program.truncate(program.length() - 3000);
    program.commit(round == 2 ? SNAPSHOT_THREAD : 0);
    program.store(block_size + 8, program.random().bytes(8));
    program.commit(round == 1 ? SNAPSHOT_THREAD : 0);
  }
  program.allocate(punch, {0, 2 * block_size});
  program.rollback();
  update(program);
  program.close();
}

void writes(Program& program) {
  program.open_existing();
  for (int round = 0; round < 4; ++round) {
    program.write(program.length() + 3000 - program.random().below(3500),
                  program.random().bytes(900));
    program.write(program.random().below(program.length()), program.random().bytes(30));
    program.allocate(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, {round * 1000UL, 700});
    commit_updates(program, 1);
  }
  program.close();
}

void log_reuse(Program& program) {
  program.open_existing();
  for (int round = 0; round < 24; ++round) {
    // Records of one size fall on those of the last generation.
    program.store(program.random().below(3) * block_size, program.random().bytes(1200));
    program.commit(program.random().one_in(3) ? SNAPSHOT_RELAXED : 0);
  }
  program.close();
}

// More than one record holds, and more than the file engine buffers.
void large_commits(Program& program) {
  program.open_existing();
  commit_updates(program, 1, SNAPSHOT_RELAXED);
  update_widely(program, program.length());
  program.commit();
  commit_updates(program, 1, SNAPSHOT_THREAD);
  program.truncate(program.length() - 3000);
  update_widely(program, log::longest_record + block_size);
  program.commit(SNAPSHOT_THREAD);
  commit_updates(program, 1);
  program.close();
}

// Too large to buffer, and nearly all where the file has nothing, so each goes in place.
void holes_are_filled(Program& program) {
  constexpr std::uint64_t part = 5 * block_size;
  engine::limits.largest_buffered = 2 * block_size;
  program.open_existing();
  for (std::uint64_t round = 0; round < 3; ++round) {
    // Past the end, then in a hole that is committed, and then with a change to the first page.
    const std::uint64_t start = round_up(program.length(), block_size);
    program.truncate(start + part - (round * 100));
    program.map_whole_file();
    if (round == 1) commit_updates(program, 1, SNAPSHOT_RELAXED);
    if (round == 2) program.store(8, program.random().bytes(word_size));
    program.store(start, program.random().bytes(program.length() - start));
    program.commit();
    if (round != 1) commit_updates(program, 1);
  }
  program.close();
}

void new_file_is_filled(Program& program) {
  engine::limits.largest_buffered = 2 * block_size;
  program.create(5 * block_size);
  program.store(0, program.random().bytes(program.length()));
  program.commit();
  commit_updates(program, 1);
  program.close();
}

// A file that is at rest under a name gets its log only when that is needed.
void late_starts(Program& program) {
  program.open_existing();
  commit_updates(program, 1);
  for (int round = 0; round < 5; ++round) {
    program.close();
    program.reopen();
    if (round == 1) commit_updates(program, 2);
    if (round == 2) update(program);
    if (round == 3) program.truncate(program.length() + 3000);
    if (round == 4) program.rename_from_outside("inner/data");
  }
  commit_updates(program, 1);
  program.close();
}

void relaxed_commits(Program& program) {
  program.open_existing();
  commit_updates(program, 4, SNAPSHOT_RELAXED);
  program.commit();
  for (int round = 0; round < 6; ++round) {
    change(program);
    commit_updates(program, 1, SNAPSHOT_RELAXED);
  }
  program.close();
}

void rollbacks(Program& program) {
  program.open_existing();
  for (const std::uint64_t length : {usual_length, usual_length + 5000, usual_length - 5000}) {
    commit_updates(program, 1, SNAPSHOT_RELAXED);
    update(program);
    program.truncate(length);
    store_at_end(program);
    program.rollback();
    program.map_whole_file();
    commit_updates(program, 1);
  }
  program.truncate(usual_length + 5000);
  program.rollback();
  program.rename("moved");
  program.truncate(usual_length + 5000);
  program.rollback();
  program.close();
}

void renames(Program& program) {
  program.open_existing();
  for (const char* name : {"moved", "inner/data", "data"}) {
    commit_updates(program, 1);
    update(program);
    program.rename(name);
  }
  commit_updates(program, 1);
  program.close();
  program.write_plainly(0);
}

void renames_without_attributes(Program& program) {
  program.process().recorder.fail(SYS_fsetxattr, EOPNOTSUPP);
  renames(program);
}

void rename_from_outside(Program& program) {
  program.open_existing();
  commit_updates(program, 1);
  program.rename_from_outside("inner/data");
  commit_updates(program, 2);
  program.close();
}

void links(Program& program) {
  program.open_existing();
  commit_updates(program, 1);
  program.link("inner/data");
  commit_updates(program, 2);
  program.keep_only("inner/data");
  commit_updates(program, 2);
  program.close();
}

void removal(Program& program) {
  program.open_existing();
  commit_updates(program, 2);
  program.unlink();
  commit_updates(program, 2);
  program.close();
}

// As a database is rebuilt: a new file takes the name of the old, while both are open.
void replacement(Program& old_file) {
  old_file.open_existing();
  commit_updates(old_file, 2);
  Program new_file(old_file.process(), "moved");
  new_file.create(usual_length);
  commit_updates(new_file, 1);
  old_file.expect_removal();
  new_file.rename(old_file.name());
  commit_updates(new_file, 2);
  old_file.close();
  commit_updates(new_file, 1);
  new_file.close();
}

// After an orderly end the file stands alone, and no log comes back to undo what others write.
void reopening(Program& program) {
  program.open_existing();
  for (int round = 0; round < 3; ++round) {
    program.store(0, program.random().bytes(word_size));
    commit_updates(program, 1, round == 0 ? SNAPSHOT_RELAXED : 0);
    program.close();
    program.write_plainly(0);
    program.reopen();
  }
  program.close();
}

void folder_becomes_read_only(Program& program) {
  program.open_existing();
  program.store(0, program.random().bytes(word_size));
  program.commit();
  program.process().recorder.fail(SYS_unlinkat, EACCES);
  program.close();
  program.write_plainly(0);
}

void random_steps(Program& program) {
  program.open_existing();
  for (int step = 0; step < 40; ++step) take_any_step(program);
  program.close();
}

void random_steps_on_new_file(Program& program) {
  program.create(program.random().below(usual_length));
  for (int step = 0; step < 12; ++step) take_any_step(program);
  program.close();
}

// The usual way of msync: write in place, then flush.
void writes_in_place(Program& program) {
  program.open_existing();
  program.close();
  program.write_plainly(508);
}

void misses_a_mark(Program& program) {
  program.open_existing();
  program.store(0, "marked");
  program.store_unmarked(block_size, "unmarked");
  program.commit();
  program.store(block_size, "unmarked");
  program.close();
}

void takes_relaxed_for_durable(Program& program) {
  program.open_existing();
  commit_updates(program, 1, SNAPSHOT_RELAXED);
  History& history = program.history();
  history.promise(history.latest(), Crash::power_cut, program.process().recorder.now());
  program.close();
}

constexpr std::array right = std::to_array<Scenario>({
    {"two_words", two_words, usual_length, 4096},
    {"updates", updates, usual_length},
    {"holes_are_filled", holes_are_filled, usual_length},
    {"late_starts", late_starts, usual_length},
    {"values_return", values_return, usual_length},
    {"creation", creation},
    {"new_file_is_filled", new_file_is_filled},
    {"creation_by_writes", creation_by_writes},
    {"creation_without_writes", creation_without_writes},
    {"unsynced_file", unsynced_file},
    {"growth", growth, usual_length},
    {"shrinking", shrinking, usual_length},
    {"shrinking_and_growth", shrinking_and_growth, usual_length},
    {"holes", holes, usual_length},
    {"writes", writes, usual_length},
    {"log_reuse", log_reuse, usual_length},
    {"large_commits", large_commits, 140 * kib, 8},
    {"relaxed_commits", relaxed_commits, usual_length},
    {"rollbacks", rollbacks, usual_length},
    {"renames", renames, usual_length},
    {"renames_without_attributes", renames_without_attributes, usual_length},
    {"rename_from_outside", rename_from_outside, usual_length},
    {"links", links, usual_length},
    {"removal", removal, usual_length},
    {"replacement", replacement, usual_length},
    {"reopening", reopening, usual_length},
    {"folder_becomes_read_only", folder_becomes_read_only, usual_length},
    {"thread_commits", thread_commits, usual_length},
    {"group_commits", group_commits, usual_length},
    {"mixed_threads", mixed_threads, usual_length},
    {"threads_and_lengths", threads_and_lengths, usual_length},
    {"threads_take_turns", threads_take_turns, usual_length},
    {"threads_share_a_series", threads_share_a_series, 20 * kib},
    {"members_take_turns", members_take_turns, usual_length},
    {"members_hand_over_a_series", members_hand_over_a_series, usual_length},
    {"member_dies_in_a_small_commit", member_dies_in_a_small_commit, usual_length, 6},
    {"member_dies_in_a_cutting_commit", member_dies_in_a_cutting_commit, usual_length, 4},
    {"member_dies_in_a_repair", member_dies_in_a_repair, usual_length, 4},
    {"members_die_at_random", members_die_at_random, usual_length, 6},
    {"views_overlap", views_overlap, usual_length, 8, true},
    {"holds_come_and_go", holds_come_and_go, usual_length, 8, true},
    {"writers_end_under_a_pin", writers_end_under_a_pin, usual_length, 8, true},
    {"feed_lags", feed_lags, usual_length, 8, true},
    {"readers_at_random", readers_at_random, usual_length, 6, true},
    {"two_peers", two_peers, usual_length, 8, false, true},
    {"three_peers", three_peers, usual_length, 4, false, true},
    {"one_peer_has_checkpoints", one_peer_has_checkpoints, usual_length, 8, false, true},
    {"peers_come_and_go", peers_come_and_go, usual_length, 8, false, true},
    {"one_peer_is_full", one_peer_is_full, usual_length, 8, false, true},
    {"listed_peers", listed_peers, usual_length, 8, false, true},
    {"peers_at_random", peers_at_random, usual_length, 8, false, true},
    {"random_steps", random_steps, usual_length},
    {"random_steps_on_new_file", random_steps_on_new_file},
});

constexpr std::array wrong = std::to_array<Scenario>({
    {"writes_in_place", writes_in_place, usual_length},
    {"misses_a_mark", misses_a_mark, usual_length},
    {"takes_relaxed_for_durable", takes_relaxed_for_durable, usual_length},
    {"reads_with_no_pin", reads_with_no_pin, usual_length},
    {"peers_commit_in_turn", peers_commit_in_turn, usual_length},
    {"survivor_repairs_nothing", survivor_repairs_nothing, usual_length},
});

}  // namespace

std::span<const Scenario> scenarios() { return right; }
std::span<const Scenario> wrong_scenarios() { return wrong; }

void go_on_after_recovery(Program& program, Found found) {
  if (found == Found::nothing) {
    program.create(usual_length);
  } else if (found == Found::unsynced_name || program.random().one_in(2)) {
    program.open_existing();
  } else {
    program.find_existing();
    if (program.length() >= word_size) program.write_plainly(0);
    if (program.random().one_in(2)) return;
    program.reopen();
  }
  for (auto left = program.random().below(4); left > 0; --left) take_any_step(program);
  update(program);
  program.close();
}

}  // namespace snapshot::crash
