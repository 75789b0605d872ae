/* Snapshot's optional C API. A program that knows only mmap and msync needs none of it.
 *
 * `addr` is any address in a managed mapping. Unless it says otherwise, a function returns 0, or -1
 * with errno set; EINVAL means that `addr` is not managed. */
#ifndef SNAPSHOT_SNAPSHOT_H
#define SNAPSHOT_SNAPSHOT_H

#include <stddef.h>
#include <stdint.h>

/* Return without waiting for the device. The commit survives a kill; a power cut may lose it. */
#define SNAPSHOT_RELAXED 1U
/* Commit only the calling thread's stores. Fails with ENOTSUP under page tracking. */
#define SNAPSHOT_THREAD 2U

/* The flags of snapshot_manage. */
/* Share the working copy with any process that writes the file, as SNAPSHOT_SHARE=always does. */
#define SNAPSHOT_SHARED 4U
/* Find changes by page tracking, for a caller whose stores the compiler has not marked. */
#define SNAPSHOT_PAGES 8U
/* Let no close or exit commit, as SNAPSHOT_ON_CLOSE=discard does. */
#define SNAPSHOT_DISCARD 16U

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Commits the file that holds `addr`. `flags` is 0, SNAPSHOT_RELAXED, SNAPSHOT_THREAD or
 * both. If it succeeds, it ends the thread's transaction. */
int snapshot_commit(const void* addr, unsigned flags);

/* Commits the files that hold the `count` addresses, so that a crash leaves all of them with the
 * commit or none. It is otherwise like snapshot_commit, but a commit of several files is always
 * durable. */
int snapshot_commit_all(const void* const* addrs, size_t count, unsigned flags);

/* Gives the number of the file's last commit. It rises by one with each commit that changes
 * something, and goes on across runs. After a crash it may skip ahead. */
int snapshot_commit_number(const void* addr, uint64_t* number);

/* Returns the mapping, the file's length and its write()s to the last commit, and ends the
 * thread's transaction. */
int snapshot_rollback(const void* addr);

/* Returns only the bytes that the calling thread has written. Fails with ENOTSUP wherever
 * SNAPSHOT_THREAD does. */
int snapshot_rollback_thread(const void* addr);

/* Commits what is uncommitted, and begins a transaction. A file has one at a time, among all
 * threads and processes, and while it lasts the others' commits, rollbacks and closes wait. If its
 * thread or process ends first, the file returns to the last commit.
 *
 * It waits at most `timeout_ms`, or for ever if that is -1. After ETIMEDOUT, snapshot_last_error
 * names the holder. EDEADLK means that this thread has one open already. */
int snapshot_begin(const void* addr, int timeout_ms);

/* Returns 1 if the calling thread has the file's transaction, and 0 if not. */
int snapshot_in_transaction(const void* addr);

/* One thread at a time is between these two calls, and no other's commit or rollback comes between
 * them. If its process ends there, the file returns to the last commit. They commit nothing, and
 * serve an allocator whose callers may be outside a transaction. A pause waits for the transaction
 * of another process. After the first one, the file refuses SNAPSHOT_THREAD. */
int snapshot_pause_commits(const void* addr);
int snapshot_resume_commits(const void* addr);

/* Fails with ESTALE if the file has been written, resized or replaced by a route that Snapshot
 * cannot see. Commits look for that only now and then, since it takes system calls. */
int snapshot_check_file(const void* addr);

/* Manages the file that is open as `fd`, whatever SNAPSHOT_PATHS says, until its last descriptor
 * and mapping are gone. `flags` is 0, or any of SNAPSHOT_SHARED, SNAPSHOT_PAGES and
 * SNAPSHOT_DISCARD. */
int snapshot_manage(int fd, unsigned flags);

/* These do what open, mmap, munmap, fstat's st_size, ftruncate, fallocate and close do under
 * Snapshot. They are for code whose own calls of those do not reach it, such as another language's
 * bindings. */
int snapshot_open(const char* path, int flags, unsigned mode);
void* snapshot_map(void* at, size_t length, int protection, int flags, int fd, int64_t offset);
int snapshot_unmap(void* addr, size_t length);
int snapshot_get_length(int fd, uint64_t* length);
int snapshot_set_length(int fd, uint64_t length);
int snapshot_allocate(int fd, int mode, uint64_t offset, uint64_t length);
int snapshot_close(int fd);

/* Adds a write that Snapshot cannot see to the next commit. Call it after the write. */
int snapshot_mark(const void* addr, size_t length);

/* Returns 1 if `addr` is in a managed mapping, and 0 if not. */
int snapshot_is_managed(const void* addr);

/* A view is a file at its latest commit, read-only and still, while any process goes on writing it.
 * It needs no managed mapping. One thread at a time may refresh or close it. */
typedef struct snapshot_view snapshot_view; /* NOLINT(modernize-use-using) */

/* Returns NULL with errno set if it fails. */
snapshot_view* snapshot_view_open(const char* path);

/* The same, but the view's bytes begin at `at` if there is room for them there. */
snapshot_view* snapshot_view_open_at(const char* path, const void* at);

/* Returns the view's bytes, and gives their count unless `length` is NULL. */
const void* snapshot_view_data(const snapshot_view* view, size_t* length);

/* Returns the number of the view's commit. */
uint64_t snapshot_view_number(const snapshot_view* view);

/* Moves the view on to the latest commit, at the cost of what has changed. The data may move. */
int snapshot_view_refresh(snapshot_view* view);

/* Confirms that the view has stood still so far. */
int snapshot_view_check(snapshot_view* view);

/* Frees the view, even if it fails. This and the two above fail with ESTALE if the writer has
 * broken the view's pin. What was read from it may then be of no one commit. */
int snapshot_view_close(snapshot_view* view);

/* Returns this thread's last error in words, or "" if it had none. */
const char* snapshot_last_error(void);

/* Sets that text, for a library that reports its errors in the same way. An error that libc would
 * give too, such as ENOENT, has no words, so set "" before a call to know that they are its own. */
void snapshot_set_last_error(const char* text);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* SNAPSHOT_SNAPSHOT_H */
