// stdio on managed files. Its system calls are routed to the runtime from the start of the process.
#pragma once

namespace snapshot::api {

// Says, once, if this glibc's stdio could not be routed.
void warn_unless_streams_are_routed();

// For a program whose open and write do not reach the runtime. If its streams did, one that uses
// both, as numpy.save does, would leave some bytes in the file and the rest in the working copy.
void leave_streams_alone();

// exit flushes the streams only after the last commit, so call this before that, with no lock held.
// It keeps stdio's locks: a thread that took one and then waited for a managed file, whose lock is
// never given back, would keep exit from finishing.
void flush_managed_streams();

}  // namespace snapshot::api
