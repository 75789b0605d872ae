/* What a log's cells hold: runtime/log/format.h.
 *
 * A record or a header takes one cell, which holds its index in the table below. Index 0 is
 * anything whose checksum is wrong, and has no flags. */

#define VALID 1
#define ENDS_COMMIT 2
#define CONTINUATION 4
#define SEAL 8
#define IN_SERIES 16
#define OF_HOLES 32 /* Its words are to be punched out. */
#define COVER 64    /* It has the old values of what a commit in place is about to write. */

/* The tags of a length rule. */
#define SETTLED 0
#define GROWING 1
#define CUTTING 2

/* A guarded word takes one cell too: a length rule, or the status of a lane. */
#define guarded(tag, number) ((number) * 4 + (tag))
#define tag_of(guarded_word) ((guarded_word) % 4)
#define number_of(guarded_word) ((guarded_word) / 4)

typedef Record {
  byte flags;
  byte salt;
  byte sequence;
  byte length;      /* A length or a length rule, as in docs/log-format.md. */
  byte link;
  byte words;       /* The set of words for which it has entries, */
  byte value[WORDS] /* and the entries' bytes. */
}

#define MOST_RECORDS 18
Record record[MOST_RECORDS];

#define HEADER 0 /* Its cell. */
#define is(r, flag) ((record[r].flags & (flag)) != 0)
#define ends_unless(more) choice((more) != 0, 0, ENDS_COMMIT)

/* Gives `r` the index of a new record with no entries. */
inline new_record(r, its_flags, its_salt, its_sequence, its_length, its_link) {
  d_step {
    r = 1;
    do
    :: is(r, VALID) -> r++
    :: else -> break
    od;
    record[r].flags = VALID | its_flags;
    record[r].salt = its_salt;
    record[r].sequence = its_sequence;
    record[r].length = its_length;
    record[r].link = its_link;
    printf("record %d: flags %d, sequence %d\n", r, record[r].flags, its_sequence)
  }
}

inline add_entry(r, a_word, its_value) {
  record[r].words = record[r].words | only(a_word);
  record[r].value[a_word] = its_value
}

inline add_holes(r, some_words) {
  record[r].flags = record[r].flags | OF_HOLES;
  record[r].words = some_words
}

/* A real record spans many cells, so a crash can leave neither it nor the one that it replaces.
 * `put` is `store` or `write`. */
#define put_record(put, at, r) put(LOG, at, 0); put(LOG, at, r)

/* Empties the entries of the table that no cell has or can get back, so that states which differ
 * only in them count as one. */
hidden int held;
inline forget_lost_records() {
  held = 0;
  for (each : 0 .. CELLS - 1) { held = held | only(file[LOG].cell[each]) }
  for (one : 1 .. MOST_RECORDS - 1) {
    if
    :: !is(one, VALID) || has(held, one) || is_older(LOG, _, eval(one), _)
    :: true ->
      record[one].flags = 0; record[one].salt = 0; record[one].sequence = 0;
      record[one].length = 0; record[one].link = 0; record[one].words = 0;
      for (word : 0 .. WORDS - 1) { record[one].value[word] = 0 }
    fi
  }
}
