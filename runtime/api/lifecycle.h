#pragma once

namespace snapshot::api {

// The library's constructor calls this, and so does a call that needs it and may have come earlier.
void start_up();

}  // namespace snapshot::api
