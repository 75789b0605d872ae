/* What a program may do. A scenario allows some of it, and the search tries every way in which so
 * many threads can take so many steps. A verifier is run with SCENARIO=name. */

#define RESIZE 1
#define CHECKPOINT 2
#define RELAXED 4      /* Commits that do not wait to be durable. */
#define FULL_DISK 8    /* Commits that fail while they write the log. */
#define OWN_LANES 16   /* Commits with SNAPSHOT_THREAD. */
#define SMALL 32       /* Commits that fit a redo series. */
#define LARGE 64       /* Commits too large for a series, or for a batch. */
#define HOLES 128
#define TURNS 256      /* The threads are members, each with an engine of its own. */
#define DEATHS 512     /* One that holds a lock may be killed, and the others go on. */
#define IN_PLACE 1024  /* Commits whose new bytes go only to the file. */

byte threads, steps_left;
short allowed;
#define may(what) ((allowed & (what)) != 0)

/* The region. */
byte length; /* Of the working copy. */
/* A lock has the _pid of its holder, or 0. Among members the region's lock is the turn. */
byte region_lock, flush_lock, last_turn;
bool are_lanes_open;
byte words_in_lanes;

inline forget_program() {
  threads = 0; steps_left = 0; length = 0;
  region_lock = 0; flush_lock = 0; last_turn = 0; are_lanes_open = false; words_in_lanes = 0
}

#define scenario(name, its_threads, its_steps, its_length, what)                 \
  is_chosen("SCENARIO", name) ->                                                 \
    threads = its_threads; steps_left = its_steps; length = its_length; allowed = what

#define is_free(words) (((words) & (words_in_lanes | ~below(length))) == 0)

/* One word of the working copy or two neighbours, or none if the commit has another length. */
inline choose_words(words) {
  if
  :: length != committed_length -> words = 0
  :: is_free(only(0)) -> words = only(0)
  :: is_free(only(1)) -> words = only(1)
  :: is_free(only(2)) -> words = only(2)
  :: is_free(only(0) | only(1)) -> words = only(0) | only(1)
  :: is_free(only(1) | only(2)) -> words = only(1) | only(2)
  fi
}

/* Perhaps one of the words that the commit does not write. */
inline choose_holes(holes, words) {
  if
  :: holes = 0
  :: may(HOLES) && length > 0 && !has(words, 0) -> holes = only(0)
  :: may(HOLES) && length > 1 && !has(words, 1) -> holes = only(1)
  fi
}

inline choose_another_length() {
  if
  :: length > 1 -> length--
  :: length < WORDS -> length++
  fi
}

inline lock(mutex) { mutex == 0 -> mutex = _pid }
inline unlock(mutex) { mutex = 0 }
inline unlock_if_own(mutex, condition) { mutex = (mutex == _pid && (condition) -> 0 : mutex) }
