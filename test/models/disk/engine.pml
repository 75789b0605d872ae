/* The engine for disks: runtime/engine/file_engine.cpp. New bytes go to the log, one barrier makes
 * them durable, and then they go to the file with none. */

byte salt, first_sequence, first_length; /* As the header has them. */
byte end_at, end_sequence, end_commit;   /* The end of the records. */
byte applied_at, applied_commit;         /* The file has the records up to here. */
byte synced_sequence, durable_commit;
byte zeroed_length;                      /* The log's usual length. */
bool must_checkpoint;

inline forget_memory() {
  salt = 0; first_sequence = 0; first_length = 0; end_at = 0; end_sequence = 0; end_commit = 0;
  applied_at = 0; applied_commit = 0; synced_sequence = 0; durable_commit = 0; zeroed_length = 0;
  must_checkpoint = false
}

/* The header is one sector, so it is never torn. */

inline write_header() {
  new_record(r, 0, salt, first_sequence, guarded(tail, first_length), 0);
  store(LOG, HEADER, r);
  sync(LOG, header)
}

inline begin_generation() {
  salt++;
  first_sequence = end_sequence;
  first_length = committed_length;
  end_at = FIRST_RECORD;
  applied_at = end_at;
  synced_sequence = end_sequence - 1;
  durable_commit = end_commit;
  applied_commit = end_commit;
  must_checkpoint = false
}

inline format_log() {
  zeroed_length = log_length;
  salt = 0;  /* The log is durably empty, so any salt will do. */
  end_sequence = 1;
  begin_generation()
}

inline set_tail(new_tail) {
  lock(flush_lock);
  tail = new_tail;
  write_header();
  unlock(flush_lock)
}

/* It needs no other lock, so records may be added meanwhile. Those that wait together share it. */
inline flush_records(a_number) {
  if
  :: durable_commit < a_number ->
    lock(flush_lock);
    if
    :: durable_commit < a_number ->
      last_commit = end_commit;
      sync(LOG, records_before_file);  /* R1, and this is the commit. */
      durable_commit = last_commit;
      last_commit = 0
    :: else
    fi;
    unlock(flush_lock)
  :: else
  fi
}

/* Writes every durable commit from the log to the file: runtime/engine/backlog.cpp. A long backlog
 * is written in parts, so here each record is. The values in a record of holes are zeros. */
inline apply_durable() {
  if
  :: applied_commit < durable_commit ->
    rest = applied_at;
    do
    :: applied_commit < durable_commit ->
      applied_commit = applied_commit + is(found(rest), ENDS_COMMIT);
      synced_sequence = record[found(rest)].sequence;
      rest++
    :: else -> break
    od;
    new_record(r, SEAL, salt, end_sequence, 0, synced_sequence);
    put_record(store, end_at, r);
    do
    :: applied_at < rest ->
      r = found(applied_at);
      for_each_of(record[r].words & below(committed_length), store(DATA, at, record[r].value[at]));
      applied_at++
    :: else -> break
    od;
    r = 0; rest = 0
  :: else
  fi
}

inline settle() {
  flush_records(end_commit);
  apply_durable()
}

#define has_settled (tail == GROWING && real_length == committed_length)

inline checkpoint() {
  settle();
  lock(flush_lock);
  if
  :: end_at != FIRST_RECORD || must_checkpoint || has_settled ->
    sync(DATA, file_before_new_salt);  /* R3. */
    tail = (has_settled -> SETTLED : tail);
    begin_generation();
    write_header();  /* R3. */
    log_length = zeroed_length;
    truncate(LOG, log_length)
  :: else
  fi;
  unlock(flush_lock)
}

/* The steps of commit n. The caller holds the region's lock, except while a commit that is not
 * streamed waits in flush_records(). */

#define new_end (end_at + records + 1) /* With a seal. */

/* A large commit has the log made longer only for itself. */
inline prepare(n, is_large) {
  /* Here a record holds one word or one hole, so a commit of two takes two. */
  records = max(1, count(commit[n].words | commit[n].holes));
  is_streamed = is_large || commit[n].holes != 0 || commit[n].length != real_length;
  if
  :: must_checkpoint || new_end > choice(is_large, log_length, CELLS) -> checkpoint()  /* R4. */
  :: else
  fi;
  if
  :: new_end > log_length ->
    lock(flush_lock);
    grow_log(choice(is_large, new_end, CELLS));  /* R2. */
    zeroed_length = (is_large -> zeroed_length : log_length);
    unlock(flush_lock)
  :: else
  fi
}

/* The holes come first. */
inline write_records(n) {
  rest = commit[n].words;
  for (at : 0 .. records - 1) {
    new_record(r, ends_unless(at + 1 < records), salt, end_sequence + at, commit[n].length,
               synced_sequence);
    if
    :: at == 0 && commit[n].holes != 0 -> add_holes(r, commit[n].holes)
    :: else ->
      if
      :: rest != 0 -> add_entry(r, lowest(rest), commit[n].value); rest = without_lowest(rest)
      :: else
      fi
    fi;
    put_record(store, end_at + at, r)
  }
}

/* Gives the commit its number, or leaves that 0 if the write fails. */
inline write_commit(n, number) {
  write_records(n);
  if
  :: may(FULL_DISK) -> must_checkpoint = true  /* R4. */
  :: end_at = end_at + records;
    end_sequence = end_sequence + records;
    end_commit++;
    number = end_commit;
    committed_length = commit[n].length
  fi
}

inline apply() {
  apply_durable();
  if
  :: is_streamed && (committed_length < real_length || log_length != zeroed_length) ->
    truncate(DATA, committed_length);
    checkpoint()  /* R5. */
  :: else
  fi
}

/* runtime/engine/file_in_place.cpp. A hole was zero, so here a cover has only entries. */
inline write_in_place(n) {
  checkpoint();  /* R7. */
  new_record(r, ENDS_COMMIT | COVER, salt, end_sequence, committed_length, synced_sequence);
  for_each_of(commit[n].words & below(committed_length),
              rest = read(DATA, at); add_entry(r, at, rest));
  rest = 0;
  put_record(store, end_at, r);
  end_at++; end_sequence++; end_commit++;
  sync(LOG, cover_before_file);  /* R7. */
  new_record(r, SEAL, salt, end_sequence, 0, end_sequence - 1);
  put_record(store, end_at, r);
  for_each_of(commit[n].words, store(DATA, at, commit[n].value));
  committed_length = commit[n].length;
  applied_at = end_at; applied_commit = end_commit; durable_commit = end_commit;
  checkpoint()  /* R3, and this is the commit. */
}
