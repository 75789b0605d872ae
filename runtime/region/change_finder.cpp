#include "region/change_finder.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/checksum.h"
#include "os/process.h"

namespace snapshot::region {
namespace {

using user::Tracking;

// Where the kernel will not say which pages are private, an audit would read them all.
constexpr std::uint64_t longest_blind_audit = gib;

// Among the doubts: another process may have stored anywhere.
constexpr unsigned foreign = 128;

}  // namespace

void ChangeFinder::set_tracking(Tracking tracking) {
  tracking_ = tracking;
  tracker_.heeds_escapes = tracking == Tracking::automatic || tracking == Tracking::verify;
}

Status ChangeFinder::note_own_hole() {
  track::DirtyList* own = track::own_list(tracker_);
  if (own == nullptr) return out_of_memory;
  if (copy_.holes().empty()) ++holes_serial_;
  own->holes_serial = holes_serial_;
  return Status::ok();
}

Status ChangeFinder::note_unwritten(Extent range) {
  has_unwritten_pages_ = true;
  return copy::page_watcher->for_each_written(range, [](Extent /*run*/) { return Status::ok(); });
}

bool ChangeFinder::has_nothing_to_find() const {
  return marks_are_enough() && (copy_.shared() == nullptr || are_others_quiet()) &&
         tracker_.is_blank();
}

[[gnu::noinline]] Status ChangeFinder::find(Scope scope, engine::Commit& commit) {
  TRY(collect());
  if (always_scans() || doubts_ != 0 || scope != Scope::file) TRY(scan_for(scope));
  TRY(fill_holes(dirty_));
  if (!uses_.empty()) TRY(add_semaphores());
  // Every thread's stores are taken, so a byte with no mark is unchanged, or its store races.
  TRY(list_for(dirty_, copy_.holes(), Runs::coarse, changes_, commit));
  // The end of a file saves what it can, and checks the length afterwards.
  return scope == Scope::file ? check_marks_past_end() : Status::ok();
}

Status ChangeFinder::check_own(const track::DirtyList& own) const {
  if (tracking_ == Tracking::pages) {
    return Status::refused(ENOTSUP, Subject::none,
                           "page tracking cannot tell threads apart; commit without "
                           "SNAPSHOT_THREAD");
  }
  if (board_.transaction.has_had_pause()) {
    return Status::refused(ENOTSUP, Subject::none,
                           "its threads share an allocator, whose changes belong together; commit "
                           "without SNAPSHOT_THREAD");
  }
  if ((own.doubts() | doubts_) != 0 || board_.commons.has_leftovers) {
    return Status::refused(ENOTSUP, Subject::none,
                           "this thread made writes that only a page scan can find; commit without "
                           "SNAPSHOT_THREAD, and see SNAPSHOT_VERBOSE=1 for the cause");
  }
  return Status::ok();
}

Status ChangeFinder::find_own(track::DirtyList& own, bool is_in_lane, engine::Commit& commit) {
  TRY(check_own(own));
  TRY(own.fold());
  // Other threads' holes wait, as their stores do.
  const bool takes_holes = !is_in_lane && own.holes_serial == holes_serial_;
  const ExtentSet no_holes;
  if (takes_holes) TRY(fill_holes(own.folded()));
  if (is_in_lane) {
    commit.lane = own.lane;
  } else {
    // What a failed commit of the whole file has left may be this thread's, so it goes along.
    TRY(own.folded().add_difference(dirty_, {}));
    TRY(missed_.acquit(own.folded()));
  }
  TRY(list_for(own.folded(), takes_holes ? copy_.holes() : no_holes, Runs::exact, own.changes,
               commit));
  return check_marks_past_end();
}

Status ChangeFinder::take_back(Restore restore, const Spared* spared) {
  TRY(collect());
  if (always_scans() || doubts_ != 0) {
    TRY(scan_.scan(spared != nullptr ? PageScan::Grain::bytes : PageScan::Grain::words,
                   (doubts_ & foreign) != 0));
  }
  TRY(fill_shared_holes(scan_.found()));
  if (spared != nullptr) TRY(spare(*spared));
  TRY(dirty_.take(scan_.found()));
  doubts_ = spared != nullptr ? foreign : 0;
  TRY(restore_but_uses(dirty_, engine_.committed_length(), restore));
  dirty_.clear();
  if (spared == nullptr)
    board_.commons.has_leftovers = false;  // A mutex may be locked in this turn.
  return Status::ok();
}

// It takes no mark of the living, and what they store behind the comparison stays as it is.
Status ChangeFinder::take_back_from(Casualty casualty, Restore restore) {
  PageScan all(copy_, engine_);
  TRY(all.scan(PageScan::Grain::bytes, true));
  TRY(check_is_all_from(casualty, all.found()));
  TRY(fill_shared_holes(all.found()));
  TRY(restore_but_uses(all.found(), engine_.committed_length(), restore));
  tracker_.exchange.drop_marks(casualty.thread.process, casualty.thread.id);
  board_.commons.must_compare = board_.commons.has_leftovers = false;
  return Status::ok();
}

// This must follow the comparison, by when the stores that it has seen have their marks.
Status ChangeFinder::check_is_all_from(Casualty casualty, const track::DirtySet& differences) {
  const auto [process, thread] = casualty.thread;
  if (has_changes_besides(casualty.thread)) return others_have_stored;
  if (!casualty.has_rivals) return Status::ok();
  track::DirtySet marked;
  track::DirtySet unexplained;
  TRY(tracker_.exchange.copy_marks(process, thread, marked, engine_.real_length()));
  TRY(unexplained.add_difference(differences, marked));
  TRY(list_but_uses(unexplained));
  return changes_.empty() ? Status::ok() : others_have_stored;
}

Status ChangeFinder::take_back_own(track::DirtyList& own, Restore restore, bool& takes_holes) {
  TRY(check_own(own));
  TRY(own.fold());
  takes_holes = own.holes_serial == holes_serial_;
  if (takes_holes) TRY(fill_shared_holes(own.folded()));
  TRY(own.folded().add_difference(dirty_, {}));  // As in find_own.
  TRY(restore_but_uses(own.folded(), std::max(copy_.length(), engine_.committed_length()),
                       restore));
  own.clear_folded();
  dirty_.clear();
  return Status::ok();
}

Status ChangeFinder::restore_but_uses(const track::DirtySet& set, std::uint64_t length,
                                      Restore restore) {
  TRY(list(set, copy_.holes(), length, changes_));
  // A mutex stays held. Its bytes stay dirty, since they may still differ once it is unlocked.
  TRY(uses_.cut_from(changes_, [&](Extent run) {
    track::mark_in_file(tracker_, run);
    return Status::ok();
  }));
  return restore(changes_);
}

// A shared copy cannot show the file's own pages, so its holes get their bytes back as changes do.
Status ChangeFinder::fill_shared_holes(track::DirtySet& set) {
  if (copy_.shared() == nullptr || copy_.holes().empty()) return Status::ok();
  ExtentSet holes;
  for (const Extent hole : copy_.holes().runs()) TRY(holes.add(hole));
  copy_.holes().clear();
  PageScan scan(copy_, engine_);
  Status status = scan.scan_blocks(holes);
  if (status.is_ok()) status = set.take(scan.found());
  if (!status.is_ok()) doubts_ |= foreign;
  return status;
}

Status ChangeFinder::spare(const Spared& spared) {
  const auto take_out = [](track::DirtySet& set, std::span<const Extent> runs) {
    track::DirtySet kept;
    track::DirtySet left;
    for (const Extent run : runs) TRY(run.empty() ? Status::ok() : kept.add(run));
    TRY(left.add_difference(set, kept));
    set.swap(left);
    return Status::ok();
  };
  TRY(take_out(scan_.found(), spared.pages.runs()));
  TRY(dirty_.take(scan_.found()));
  return take_out(dirty_, {&spared.stored, 1});
}

void ChangeFinder::hand_over() {
  track::Exchange& exchange = tracker_.exchange;
  const bool has_leftovers = !dirty_.empty() || !scan_.found().empty() || doubts_ != 0;
  if (has_leftovers) [[unlikely]] {
    for (track::DirtySet* set : {&dirty_, &scan_.found()}) {
      exchange.note(*set);
      set->clear();
    }
    exchange.end_notes(track::Exchange::Keeper::nobody);
    if (std::exchange(doubts_, 0) != 0) board_.commons.has_doubt = true;
  }
  if (std::exchange(has_collected_, false) || has_leftovers) {
    board_.commons.has_leftovers.store(has_leftovers, std::memory_order_release);
  }
}

bool ChangeFinder::differs() {
  PageScan all(copy_, engine_);
  return !engine_.health().is_ok() || !all.scan(PageScan::Grain::bytes, true).is_ok() ||
         !list_but_uses(all.found()).is_ok() || !changes_.empty();
}

void ChangeFinder::settle_kills() {
  track::Commons& commons = board_.commons;
  if (!commons.must_compare || commons.has_doubt) return;
  if (differs()) {
    commons.has_doubt = true;
  } else {
    commons.must_compare = commons.has_leftovers = false;
  }
}

bool ChangeFinder::is_change(Extent mark) {
  mark = mark.within({0, engine_.real_length()});
  bool is_in_use = mark.empty();
  uses_.for_each([&](const share::Use& use) { is_in_use |= mark.within(use.extent()) == mark; });
  if (is_in_use) return false;
  std::array<std::byte, 4 * line_size> buffer;
  Bytes old;
  return mark.length > buffer.size() || !engine_.health().is_ok() ||
         !engine_.read(mark.start, MutableBytes(buffer).first(mark.length), old).is_ok() ||
         std::memcmp(old.data(), copy_.shared()->window().at(mark.start), mark.length) != 0;
}

bool ChangeFinder::has_changes_besides(share::Thread thread) {
  return membership_.self()->is_unseen || membership_.has_unseen_company() ||
         tracker_.exchange.has_changes_besides(thread.process, thread.id,
                                               [&](Extent mark) { return is_change(mark); });
}

Status ChangeFinder::fingerprint(std::uint64_t& sum) {
  if (copy_.shared() != nullptr) TRY(collect_from_others());
  if (must_scan() || tracker_.may_lack_marks()) {
    TRY(scan_.scan(PageScan::Grain::bytes, (doubts_ & foreign) != 0));
  }
  track::DirtySet all;
  TRY(tracker_.copy_marks(all));
  TRY(all.add_difference(dirty_, {}));
  TRY(all.add_difference(scan_.found(), {}));
  TRY(list_but_uses(all));
  sum = copy_.length() - engine_.committed_length();
  for (const auto& [target, bytes] : changes_)
    sum += checksum({bytes, target.length}, target.start);
  for (const Extent hole : copy_.holes().runs()) {
    sum += checksum(bytes_of(hole), 0);
    TRY(copy_.for_each_nonzero(hole, [&](Extent page, Bytes bytes) {
      sum += checksum(bytes, page.start);
      return Status::ok();
    }));
  }
  return Status::ok();
}

// A private page does not show what another has written to the file. Such older bytes would pass
// for writes of the program's, and whatever the program has written may rest on them.
Status ChangeFinder::check_for_older_bytes() {
  PageScan all(copy_, engine_);
  TRY(all.scan(PageScan::Grain::bytes, true));
  track::DirtySet marked;
  TRY(tracker_.copy_marks(marked));
  TRY(marked.add_difference(dirty_, {}));
  track::DirtySet unexplained;
  TRY(unexplained.add_difference(all.found(), marked));
  TRY(list_but_uses(unexplained));
  if (changes_.empty()) return Status::ok();
  return Status::refused(
      ESTALE, Subject::none,
      "this program's changes are not committed, since they could undo the other "
      "writer's; close the file and open it again");
}

// The marks come first: an announced write whose mark is lost shows as the one, and then as a
// doubt.
Status ChangeFinder::collect() {
  if (copy_.shared() != nullptr) TRY(collect_from_others());
  TRY(tracker_.collect(dirty_));
  doubts_ |= tracker_.take_doubts();
  return Status::ok();
}

Status ChangeFinder::collect_from_others() {
  TRY(engine_.health());
  if (board_.commons.must_compare && board_.commons.must_compare.exchange(false))
    doubts_ |= foreign;
  if (are_others_quiet()) return Status::ok();
  has_collected_ = board_.commons.has_leftovers = true;
  ExtentSet blocks;
  bool has_doubt = (doubts_ & foreign) != 0 || membership_.has_unseen_company();
  Status status = tracker_.exchange.collect(dirty_, blocks, engine_.real_length(), has_doubt);
  if (status.is_ok() && !has_doubt) status = scan_.scan_blocks(blocks);
  if (status.is_ok() && !blocks.empty()) status = dirty_.take(scan_.found());
  if (has_doubt || !status.is_ok()) doubts_ |= foreign;
  return status;
}

bool ChangeFinder::are_others_quiet() const {
  return tracker_.exchange.is_quiet() && !board_.commons.has_leftovers &&
         !board_.commons.must_compare && !membership_.has_unseen_company();
}

Status ChangeFinder::add_semaphores() {
  Status status;
  uses_.for_each([&](const share::Use& use) {
    if (status.is_ok() && use.state == share::Use::State::done) status = dirty_.add(use.extent());
  });
  return status;
}

// Adds to dirty_ what a page scan finds. If the marks should have been enough, it only checks them.
Status ChangeFinder::scan_for(Scope scope) {
  const bool is_verifying = tracking_ == Tracking::verify;
  const bool is_audit = !must_scan() && !is_verifying;
  if (is_audit && copy_.length() > longest_blind_audit && !copy::page_watcher->open().is_ok()) {
    return Status::ok();
  }
  // The marks that other processes have folded are not known byte by byte.
  const bool checks_marks = (is_verifying ? (doubts_ & (track::lost | foreign)) == 0 : is_audit) &&
                            !board_.roll.has_had_company() && !board_.has_children;
  const bool audits_all = is_audit && (!has_unwritten_pages_ || copy_.shared() != nullptr);
  TRY(scan_.scan(checks_marks ? PageScan::Grain::bytes : PageScan::Grain::words,
                 audits_all || (doubts_ & foreign) != 0));
  // The report waits while another thread may be between a store and its mark. That is asked before
  // the marks are taken, since a thread may yet make its mark and end.
  const bool is_quiet =
      scope == Scope::close || (checks_marks && os::is_single_threaded()) ||
      (scope == Scope::exit && !tracker_.has_thread_besides(track::existing_list(tracker_)));
  TRY(tracker_.collect(dirty_));  // By now most of the stores that the scan saw have their marks.
  if (checks_marks) {
    TRY(list_but_uses(scan_.found()));
    TRY(missed_.add(changes_, dirty_, doubts_ != 0));
  }
  TRY(missed_.acquit(dirty_));
  TRY(dirty_.take(scan_.found()));
  doubts_ = 0;
  return is_quiet ? missed_.report(observer_) : Status::ok();
}

// A page that has been written since it became a hole is a hole no more, and has changed as a
// whole.
Status ChangeFinder::fill_holes(track::DirtySet& set) {
  if (copy_.holes().empty()) [[likely]] {
    return Status::ok();
  }
  ExtentSet written;
  for (const Extent hole : copy_.holes().runs()) {
    TRY(copy_.for_each_nonzero(hole,
                               [&](Extent page, Bytes /*bytes*/) { return written.add(page); }));
  }
  for (const Extent run : written.runs()) {
    TRY(set.add(run));
    TRY(copy_.holes().remove(run));
  }
  return Status::ok();
}

Status ChangeFinder::list_for(const track::DirtySet& set, const ExtentSet& holes, Runs runs,
                              ChangeList& changes, engine::Commit& commit) {
  TRY(list(set, holes, commit.length, changes, runs));
  if (!uses_.empty()) TRY(uses_.make_idle_in(changes));
  commit.changes = changes;
  if (!holes.empty()) commit.holes = holes.runs_in({0, commit.length});
  return Status::ok();
}

// Such marks are dropped. That would be a loss if an outsider has made the file long enough for
// them.
Status ChangeFinder::check_marks_past_end() {
  if (!has_marks_past_end_.load(std::memory_order_relaxed)) return Status::ok();
  TRY(engine_.data().check_length());
  has_marks_past_end_ = false;
  return Status::ok();
}

Status ChangeFinder::list_but_uses(const track::DirtySet& set) {
  TRY(list(set, copy_.holes(), copy_.length(), changes_));
  return uses_.cut_from(changes_, [](Extent /*held*/) { return Status::ok(); });
}

// Leaves out bytes past `length` or in holes, and pages that have no address, which are unchanged.
[[gnu::flatten]] Status ChangeFinder::list(const track::DirtySet& set, const ExtentSet& holes,
                                           std::uint64_t length, ChangeList& changes, Runs runs) {
  changes.clear();
  const bool has_holes = !holes.empty();
  Status status;
  copy::Span span;
  const auto add = [&](Extent run) {
    if (run.end() > length) [[unlikely]] {
      has_marks_past_end_.store(true, std::memory_order_relaxed);
      run = run.within({0, length});
    }
    if (run.empty() || (has_holes && holes.overlaps(run))) return;
    if (!span.extent.contains(run.start)) {
      const auto found = copy_.spans_in(run);
      if (found.empty()) return;
      span = found[0];
    }
    if (!changes.push({run, span.at(run.start)}).is_ok()) [[unlikely]] {
      status = out_of_memory;
    }
  };
  set.for_each(add, runs);
  return status;
}

}  // namespace snapshot::region
