// snapshot._native, whose types are in _native.pyi. The package's Python adds numpy and the manners
// of mmap.mmap.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <array>

#include "mapping.h"
#include "reader.h"
#include "transaction.h"

// _exit, as instrumented code calls it.
extern "C" void __snapshot__exit(int status);

namespace snapshot::python {
namespace {

template <class Lender>
nb::type_slots buffer_protocol() {
  constexpr getbufferproc get = [](PyObject* self, Py_buffer* buffer, int flags) {
    if (nb::inst_ready(self)) return nb::inst_ptr<Lender>(self)->lend(self, buffer, flags);
    PyErr_SetString(PyExc_ValueError, "the object is not initialized");
    return -1;
  };
  static const std::array<PyType_Slot, 2> slots = {
      {{Py_bf_getbuffer, reinterpret_cast<void*>(get)}, {0, nullptr}}};
  return nb::type_slots(slots.data());
}

// The subclass's _freeze makes the arrays that it has given out read-only.
void close_file(nb::handle self, bool commits) {
  auto& file = nb::cast<Mapping&>(self);
  try {
    file.close(commits);
  } catch (...) {
    if (file.is_closed()) self.attr("_freeze")();
    throw;
  }
  self.attr("_freeze")();
}

void leave_file(nb::handle self, const nb::args& exception) {
  if (!exception[0].is_none()) return close_file(self, false);
  try {
    heed_signals();  // As at the end of a transaction.
  } catch (const nb::python_error&) {
    close_file(self, false);
    throw;
  }
  close_file(self, true);
}

template <class Opened>
nb::object enter(nb::handle self) {
  static_cast<void>(nb::cast<Opened&>(self).size());  // It raises if that is closed.
  return nb::borrow(self);
}

void define(nb::module_& module) {
  using namespace nb::literals;
  nb::set_leak_warnings(false);  // A file may stay open to the end, as any may.

  nb::class_<Mapping>(module, "Mapping", buffer_protocol<Mapping>())
      .def(nb::init<nb::handle, std::int64_t, bool, bool>())
      .def("__len__", &Mapping::size)
      .def("__enter__", enter<Mapping>)
      .def("__exit__", leave_file)
      .def_prop_ro("closed", &Mapping::is_closed, "Whether the file has been closed.")
      .def_prop_ro(
          "name", [](const Mapping& self) { return self.name().given; }, "The path, as given.")
      .def_prop_ro("number", &Mapping::number, "The number of the file's last commit.")
      .def("commit", &Mapping::commit, nb::kw_only(), "relaxed"_a = false,
           "Commits all changes to the file, atomically.")
      .def("rollback", &Mapping::rollback, "Returns the file to its last commit.")
      .def(
          "close", [](nb::handle self) { close_file(self, true); }, "Commits, and closes the file.")
      .def("_share", &Mapping::share);

  nb::class_<Transaction>(module, "Transaction",
                          "Commits at the end of its block, or rolls back at an exception.")
      .def(nb::init<nb::handle, std::optional<double>, bool>(), "file"_a, "timeout"_a.none(),
           "relaxed"_a)
      .def("__enter__", &Transaction::enter)
      .def("__exit__", [](Transaction& self, const nb::args& exception) {
        self.exit(!exception[0].is_none());
      });

  const nb::class_<Pin> pin(module, "Pin", buffer_protocol<Pin>());

  nb::class_<Reader>(module, "Reader", buffer_protocol<Reader>())
      .def(nb::init<nb::handle, bool>())
      .def("__len__", &Reader::size)
      .def("__enter__", enter<Reader>)
      .def("__exit__",
           [](Reader& self, const nb::args& exception) { self.close(exception[0].is_none()); })
      .def_prop_ro("closed", &Reader::is_closed, "Whether the view has been closed.")
      .def_prop_ro(
          "name", [](const Reader& self) { return self.name().given; }, "The path, as given.")
      .def_prop_ro("number", &Reader::number, "The number of the view's commit.")
      .def("check", &Reader::check, "Raises OSError if the view has not stood still.")
      .def("refresh", &Reader::refresh,
           "Moves on to the latest commit. Older arrays stay at theirs.")
      .def(
          "close", [](Reader& self) { self.close(true); },
          "Checks the view, and lets go of its commit once no array needs that.");

  module.def("exit_at_once", __snapshot__exit, "status"_a);
}

}  // namespace
}  // namespace snapshot::python

NB_MODULE(_native, module) { snapshot::python::define(module); }
