// Calling the C API from Python: without the GIL, and with failures as OSErrors.
#pragma once

#include <nanobind/nanobind.h>
#include <snapshot/snapshot.h>

#include <cerrno>
#include <cstring>
#include <string>

namespace snapshot::python {

namespace nb = nanobind;

// A file's name as the user gave it, for errors, and as it was resolved then, for calls.
struct Name {
  explicit Name(nb::handle path) {
    const nb::module_ os = nb::module_::import_("os");
    given = os.attr("fspath")(path);
    as_given = encoded(given);
    resolved = encoded(os.attr("path").attr("realpath")(given));
  }

  static std::string encoded(nb::handle path) {
    PyObject* bytes = nullptr;
    if (PyUnicode_FSConverter(path.ptr(), &bytes) == 0) throw nb::python_error();
    return nb::steal<nb::bytes>(bytes).c_str();
  }

  nb::object given;
  std::string as_given;
  std::string resolved;
};

// How a call ended. It keeps the words, which the next call would overwrite.
struct Outcome {
  [[nodiscard]] bool is_ok() const { return code == 0; }

  void raise_if_failed(const Name& name) const {
    if (is_ok()) return;
    // An OSError prints the file's name by itself.
    std::string text = words;
    for (const std::string& prefix : {name.resolved + ": ", name.as_given + ": "}) {
      if (text.starts_with(prefix)) text.erase(0, prefix.size());
    }
    const nb::object message = nb::steal(PyUnicode_DecodeFSDefault(text.c_str()));
    if (!message) throw nb::python_error();
    const nb::object error = nb::handle(PyExc_OSError)(code, message, name.given);
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
  }

  int code = 0;
  std::string words;
};

// `call` returns a negative number if it fails.
template <class Call>
Outcome attempt_with_gil(Call call) {
  snapshot_set_last_error("");
  if (call() >= 0) return {};
  const int code = errno;
  const char* words = snapshot_last_error();
  return {code, words[0] != '\0' ? words : std::strerror(code)};
}

template <class Call>
Outcome attempt(Call call) {
  const nb::gil_scoped_release others_may_run;
  return attempt_with_gil(call);
}

// Runs the handlers of signals that have come, and so may raise KeyboardInterrupt.
inline void heed_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace snapshot::python
