#include "log/evidence.h"

#include <algorithm>
#include <array>

#include "base/checksum.h"
#include "base/extent_set.h"
#include "base/hash_map.h"
#include "log/anchors.h"

namespace snapshot::log {
namespace {

constexpr std::size_t most_words = 4096;
constexpr std::size_t witness_count = std::tuple_size_v<decltype(Header::witnesses)>;

// A witness is a block whose checksum is in the header. They are spread evenly over the file. In a
// short file the last ones are empty.
Extent witness_at(std::size_t index, std::uint64_t length) {
  const std::uint64_t stride = std::max<std::uint64_t>(1, length / block_size / witness_count);
  return Extent{index * stride * block_size, block_size}.within({0, length});
}

Status checksum_block(const os::File& file, Extent block, std::uint32_t& result) {
  std::array<std::byte, block_size> buffer;
  const MutableBytes bytes = MutableBytes(buffer).first(block.length);
  TRY(file.read(block.start, bytes));
  result = static_cast<std::uint32_t>(checksum(bytes, 0));
  return Status::ok();
}

// The bits of its aligned word that `part` covers.
std::uint64_t bits_of(Extent part) { return bit_run(part.start % word_size * 8, part.length * 8); }

// A sampled word, followed through the log.
struct Word {
  std::uint64_t record;     // The one that sampled it, counted from 1.
  std::uint64_t sampled;    // The bits that count.
  std::uint64_t actual;     // What the file holds.
  std::uint64_t first;      // What the sample says.
  std::uint64_t latest;     // What the entries so far make of that.
  std::uint64_t written;    // The bits that the last entry covered.
  std::uint64_t explained;  // The bytes of `actual` that some value agrees with.
  bool has_held_actual;
  bool may_be_mixed;
  bool is_covered;  // It was in a hole, and a commit in place was about to write it.

  void take(std::uint64_t value) {
    latest = value;
    has_held_actual |= ((actual ^ value) & sampled) == 0;
    for (std::uint64_t byte = 0xff; byte != 0; byte <<= 8) {
      if (((actual ^ value) & byte) == 0) explained |= byte;
    }
  }

  // An interrupted replay can leave an older entry over part of a newer one, and the pmem engine
  // may take several stores to write a word. Either leaves a value that the word never had at a
  // commit. Then only its bytes can be checked.
  [[nodiscard]] bool is_explained() const {
    return has_held_actual || (may_be_mixed && (sampled & ~explained) == 0);
  }
};

// Some words of the file, each with a value that it is known to have had.
class Words {
 public:
  Words(const Survey& survey, const Plan& plan, const os::File& file)
      : plan_(plan),
        file_(file),
        is_pmem_(survey.header.engine == EngineKind::pmem || survey.header.has(Header::on_pmem)) {}

  Status add(Sample sample, std::uint64_t ordinal, bool is_covered = false) {
    const Extent target = Target::decode(sample.target);
    const std::uint64_t key = target.start / word_size;
    // What a commit or a recovery has cut off says nothing.
    const std::uint64_t length = std::min(plan_.old_length, is_covered ? UINT64_MAX : plan_.length);
    if (target.end() > length) return Status::ok();
    if (words_.size() == most_words || words_.find(key) != nullptr) return Status::ok();
    Word* word = words_.find_or_add(key);
    if (word == nullptr) return out_of_memory;
    word->record = ordinal;
    word->sampled = bits_of(target);
    word->first = is_covered ? 0 : sample.word;
    word->may_be_mixed = is_pmem_ || is_covered;
    word->is_covered = is_covered;
    TRY(file_.read(key * word_size, mutable_bytes_of(word->actual)));
    word->take(word->first);
    word->take(sample.word);
    return Status::ok();
  }

  void follow_entry(std::uint64_t offset, Bytes bytes, std::uint64_t ordinal) {
    for (const Extent part : Pieces({offset, bytes.size()}, word_size)) {
      Word* word = words_.find(part.start / word_size);
      const std::uint64_t bits = word == nullptr ? 0 : bits_of(part) & word->sampled;
      if (bits == 0) continue;
      // The file may still hold what was there before this earlier record, which nothing recorded.
      if (ordinal < word->record) word->sampled &= ~bits;
      std::uint64_t value = 0;
      std::memcpy(&mutable_bytes_of(value)[part.start % word_size], &bytes[part.start - offset],
                  part.length);
      word->may_be_mixed |= word->written != 0 && word->written != bits;
      word->written = bits;
      word->take((word->latest & ~bits) | (value & bits));
    }
  }

  // A word in one of the log's holes says nothing, since it may or may not have become zero.
  void conclude(const ExtentSet& holes, Evidence& evidence) const {
    for (const auto& [key, word, next] : words_) {
      if (!word.is_covered && holes.overlaps({key * word_size, word_size})) continue;
      const bool holds_sample = ((word.actual ^ word.first) & word.sampled) == 0;
      const bool was_changed = ((word.latest ^ word.first) & word.sampled) != 0;
      if (!holds_sample && !word.is_explained()) {
        evidence.contradicts = true;
      } else if (was_changed || !holds_sample) {
        (holds_sample == plan_.redoes ? evidence.shows_old : evidence.shows_new) = true;
      }
    }
  }

 private:
  const Plan& plan_;
  const os::File& file_;
  bool is_pmem_;
  HashMap<Word> words_;
};

// The header's witnesses. One counts only if no record writes to its block.
class Witnesses {
 public:
  explicit Witnesses(const Survey& survey)
      : header_(survey.header),
        length_(survey.header.engine == EngineKind::file ? survey.rule.number : 0) {}

  void follow_entry(Extent entry) {
    for (std::size_t index = 0; index < witness_count; ++index) {
      is_touched_[index] |= witness_at(index, length_).overlaps(entry);
    }
  }

  Status conclude(const Plan& plan, const ExtentSet& holes, const os::File& file,
                  Evidence& evidence) const {
    for (std::size_t index = 0; index < witness_count; ++index) {
      const Extent block = witness_at(index, length_);
      if (block.empty() || is_touched_[index] || block.end() > plan.length) continue;
      if (holes.overlaps(block)) continue;
      std::uint32_t actual = 0;
      TRY(checksum_block(file, block, actual));
      evidence.contradicts |= actual != header_.witnesses[index];
    }
    return Status::ok();
  }

 private:
  const Header& header_;
  std::uint64_t length_;
  std::array<bool, witness_count> is_touched_{};
};

Status weigh_length(const Plan& plan, const os::File& file, Evidence& evidence) {
  bool has_zero_tail = true;
  TRY(holds_only_zeros(file, Extent::between(plan.zeros_from, plan.old_length), mib,
                       has_zero_tail));
  evidence.contradicts |=
      plan.old_length < plan.shortest || plan.old_length > plan.longest || !has_zero_tail;
  return Status::ok();
}

Status collect_anchors(RecordReader& reader, const Survey& survey, const Plan& plan,
                       Words& anchors) {
  Record record;
  bool is_valid = false;
  if (survey.anchors_at != 0) TRY(reader.read(survey.anchors_at, record, is_valid));
  // Under a pin the salt outlasts a checkpoint, so the header's block may have another's anchors.
  const std::uint64_t sequence = record.header.sequence;
  const bool is_stale = survey.anchors_at == anchors_area.start && sequence != 0 &&
                        sequence != survey.header.first_sequence;
  if (!is_valid || is_stale) return Status::ok();
  // An anchor is older than every live record. But an undo record does not say what its commit
  // wrote, so where it has an entry the anchor must not count, as if it had been sampled last.
  const std::uint64_t ordinal = plan.redoes ? 0 : UINT64_MAX;
  return for_each_anchor(record, [&](Sample anchor) { return anchors.add(anchor, ordinal); });
}

}  // namespace

Status weigh_evidence(const Survey& survey, const Plan& plan, const os::File& log,
                      const os::File& file, Evidence& evidence) {
  RecordReader reader = survey.reader(log);
  Words samples(survey, plan, file);
  Words anchors(survey, plan, file);
  Witnesses witnesses(survey);
  ExtentSet holes;
  TRY(collect_anchors(reader, survey, plan, anchors));
  std::uint64_t ordinal = 0;
  TRY(plan.for_each_record(reader, [&](const Record& record) {
    ++ordinal;
    for (std::size_t index = 0; index < record.header.samples; ++index) {
      TRY(samples.add(record.sample(index), ordinal, record.header.has(RecordHeader::cover)));
    }
    return record.for_each_hole([&](Extent hole) { return holes.add(hole); });
  }));

  ordinal = 0;
  TRY(plan.for_each_record(reader, [&](const Record& record) {
    ++ordinal;
    return record.for_each_entry([&](std::uint64_t offset, Bytes bytes) {
      samples.follow_entry(offset, bytes, ordinal);
      anchors.follow_entry(offset, bytes, ordinal);
      witnesses.follow_entry({offset, bytes.size()});
      return Status::ok();
    });
  }));

  samples.conclude(holes, evidence);
  anchors.conclude(holes, evidence);
  TRY(witnesses.conclude(plan, holes, file, evidence));
  return weigh_length(plan, file, evidence);
}

Status take_witnesses(const os::File& file, std::uint64_t length, Header& header) {
  for (std::size_t index = 0; index < witness_count; ++index) {
    TRY(checksum_block(file, witness_at(index, length), header.witnesses[index]));
  }
  return Status::ok();
}

}  // namespace snapshot::log
