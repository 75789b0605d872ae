// The C API of views.

#include <cerrno>
#include <utility>

#include "api/call.h"
#include "api/lifecycle.h"
#include "api/writes.h"
#include "base/heap.h"
#include "reader/view.h"
#include "snapshot/snapshot.h"
#include "user/report.h"

using namespace snapshot;

namespace {

// What a snapshot_view is. It stays when a refresh makes the view anew.
using Handle = Owned<reader::View>;

Handle& handle_of(snapshot_view* view) { return *reinterpret_cast<Handle*>(view); }
const Handle& handle_of(const snapshot_view* view) {
  return *reinterpret_cast<const Handle*>(view);
}

Status open_view(const char* path, const void* at, Owned<reader::View>& view) {
  Owned<reader::View> opened = make<reader::View>(address_of(at));
  TRY(opened ? opened->open(path) : out_of_memory);
  view = std::move(opened);
  return Status::ok();
}

int result_for(const char* path, Status status) {
  if (status.is_ok()) return 0;
  Path log;
  best_effort(log.assign({path, log::suffix}));  // Or the message leaves it out.
  return api::result_of(user::report(path, log.c_str(), status));
}

int refuse_null(const char* text) {
  api::start_up();
  user::set_last_error(text);
  return api::result_of(Status::quiet(EINVAL));
}

}  // namespace

snapshot_view* snapshot_view_open(const char* path) { return snapshot_view_open_at(path, nullptr); }

snapshot_view* snapshot_view_open_at(const char* path, const void* at) {
  if (path == nullptr) {
    refuse_null("the path is null");
    return nullptr;
  }
  api::start_up();
  Owned<Handle> handle = make<Handle>();
  const Status status = handle ? open_view(path, at, *handle) : out_of_memory;
  return result_for(path, status) == 0 ? reinterpret_cast<snapshot_view*>(handle.release())
                                       : nullptr;
}

const void* snapshot_view_data(const snapshot_view* view, size_t* length) {
  const Bytes bytes = view != nullptr ? handle_of(view)->bytes() : Bytes();
  if (length != nullptr) {
    *length = bytes.size();
    api::wrote(length, sizeof *length);
  }
  return bytes.data();
}

uint64_t snapshot_view_number(const snapshot_view* view) {
  return view != nullptr ? handle_of(view)->number() : 0;
}

int snapshot_view_refresh(snapshot_view* view) {
  if (view == nullptr) return refuse_null("the view is null");
  bool needs_new_view = false;
  Status status = handle_of(view)->refresh(needs_new_view);
  if (status.is_ok() && needs_new_view)
    status = open_view(handle_of(view)->path().c_str(), nullptr, handle_of(view));
  return result_for(handle_of(view)->path().c_str(), status);
}

int snapshot_view_check(snapshot_view* view) {
  if (view == nullptr) return refuse_null("the view is null");
  return result_for(handle_of(view)->path().c_str(), handle_of(view)->check());
}

int snapshot_view_close(snapshot_view* view) {
  if (view == nullptr) return 0;
  const Owned<Handle> handle(&handle_of(view), Destroy{sizeof(Handle)});
  return result_for(handle_of(view)->path().c_str(), handle_of(view)->check());
}
