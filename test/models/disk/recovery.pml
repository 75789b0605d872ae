/* Recovery from the disk engine's log: runtime/log/survey_file.cpp. */

#define is_of_this_salt(r) (is(r, VALID) && record[r].salt == record[found(HEADER)].salt)

hidden byte position, wanted, rule, new_length;

inline survey() {
  rule = record[found(HEADER)].length;
  new_length = number_of(rule);
  zeros_from = new_length;

  /* Read until a record is invalid, out of sequence or a seal. Only whole commits count. */
  position = FIRST_RECORD;
  wanted = record[found(HEADER)].sequence;
  do
  :: position < CELLS && is_of_this_salt(found(position)) &&
     record[found(position)].sequence == wanted && !is(found(position), SEAL) ->
    refuse_if(tag_of(rule) == SETTLED && record[found(position)].length > zeros_from,
              "a record lies outside the file\n");
    if
    :: is(found(position), ENDS_COMMIT) ->
      plan.records = position + 1 - FIRST_RECORD;
      new_length = record[found(position)].length;
      zeros_from = max(zeros_from, new_length)
    :: else
    fi;
    position++;
    wanted++
  :: else -> break
  od;

  /* That was the torn end, unless a record beyond it says that it had been synced. */
  for (each : position .. CELLS - 1) {
    refuse_if(is_of_this_salt(found(each)) && record[found(each)].link >= wanted,
              "a synced record is damaged\n")
  }
  refuse_if(position >= length_of(LOG), "the log was cut short\n");

  has_work = plan.records != 0;
  if
  :: has_work || (tag_of(rule) == GROWING && plan.length > new_length) -> plan.length = new_length
  :: else
  fi;
  shortest = min(number_of(rule), new_length);
  longest = (tag_of(rule) == SETTLED -> zeros_from : WORDS);
  zeros_from = (has_work && is(found(FIRST_RECORD), COVER) -> WORDS : zeros_from)
}

/* A long log is replayed in parts, so the file may go through older values again. The values in
 * a record of holes are zeros. */
inline replay() {
  for (rest : 0 .. plan.records - 1) {
    r = found(FIRST_RECORD + rest);
    for_each_of(record[r].words & below(plan.length), store(DATA, at, record[r].value[at]))
  }
}
