// Reads the log of the file engine: redo records that lie end to end.

#include <algorithm>

#include "log/survey.h"

namespace snapshot::log {
namespace {

// Unsynced records reach the device in any order, so a bad one is most often just the torn end. It
// is damage only if some record beyond it says that it had been synced.
Status is_known_synced(RecordReader& reader, Extent rest, std::uint64_t sequence, bool& result) {
  const std::uint64_t most_records = (rest.length / sizeof(RecordHeader)) + 1;
  result = false;
  for (std::uint64_t position = rest.start; position < rest.end() && !result;) {
    Record record;
    TRY(reader.peek(position, record.header));
    const RecordHeader header = record.header;
    if (header.link < sequence || header.sequence <= header.link ||
        header.sequence - sequence > most_records || header.size > longest_record) {
      position += word_size;
      continue;
    }
    TRY(reader.read(position, record, result));
    // Stepping over the whole of a bad record keeps the search linear.
    position += std::max(word_size, round_down(header.size, word_size));
  }
  return Status::ok();
}

// Before a writer adds records, it makes the log durably longer than they will be, by a seal at
// least. `torn` is whatever lies at `position`, after the last sound record.
bool is_cut_short(const RecordHeader& torn, std::uint64_t position, std::uint64_t sequence,
                  const Survey& survey) {
  // Its size may be bytes from before a checkpoint, unless that landed with the right sequence.
  const bool has_size = !survey.header.has(Header::on_pmem) && torn.sequence == sequence &&
                        (position % sector_size) + sizeof torn <= sector_size;
  return position + std::max<std::uint64_t>(has_size ? torn.size : 0, sizeof torn) >
         survey.log_length;
}

}  // namespace

Status survey_file(RecordReader& reader, Survey& survey) {
  const auto rule = LengthRule::decode(survey.header.length_rule);
  if (!rule || rule->tag == Tail::cutting || survey.header.start > longest_file) {
    survey.find_damage("has a damaged header");
    return Status::ok();
  }
  survey.rule = *rule;
  survey.last_length = survey.shortest = survey.longest = rule->number;

  Stretch committed;
  Stretch read;
  read.records.start = first_redo_record + survey.header.start;
  std::uint64_t sequence = survey.header.first_sequence;
  std::uint64_t length = 0;
  const auto end_commit = [&](std::uint64_t number) {
    ++read.commits;
    committed = read;
    survey.last_commit = std::max(survey.last_commit + 1, number);
    survey.shortest = std::min(survey.shortest, length);
    survey.last_length = length;
    survey.longest = std::max(survey.longest, length);
  };
  Record record;
  for (;; ++sequence) {
    bool is_valid = false;
    TRY(reader.read(read.records.end(), record, is_valid));
    const RecordHeader& header = record.header;
    if (!is_valid || header.sequence != sequence || header.has(RecordHeader::seal)) break;
    const bool awaits_decision =
        header.has(RecordHeader::roster) && !header.has(RecordHeader::ends_commit);
    survey.undecided = {read.records.end(), awaits_decision ? header.stride() : 0};
    length = header.length;
    read.records.length += header.stride();
    read.end = 0;  // Each record must lie within the length that it gives.
    read.measure(record);
    if (header.length > (rule->tag == Tail::settled ? survey.longest : longest_file) ||
        read.end > header.length) {
      survey.find_damage("has a record that lies outside the file");
      return Status::ok();
    }
    if (!header.has(RecordHeader::ends_commit)) continue;
    survey.has_cover |= header.has(RecordHeader::cover);
    end_commit(record.number());
  }
  if (survey.has_kept_undecided()) end_commit(0);
  // Each commit takes a record, and the log was durably long enough for it.
  survey.recovered_commit =
      survey.last_commit - committed.commits + (survey.log_length / sizeof(RecordHeader)) + 1;
  survey.is_cut_short = is_cut_short(record.header, read.records.end(), sequence, survey);
  survey.anchors_at = anchors_area.start;

  bool was_synced = false;
  TRY(is_known_synced(reader, Extent::between(read.records.end(), survey.log_length), sequence,
                      was_synced));
  if (was_synced) {
    survey.find_damage("is damaged at record %u, which had been synced",
                       sequence - survey.header.first_sequence + 1);
  }
  return committed.commits == 0 ? Status::ok() : survey.live.push(committed);
}

}  // namespace snapshot::log
