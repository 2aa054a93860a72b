#pragma once

#include <nanobind/nanobind.h>

namespace ooc::python {

/// What the package needs to write a module's trace, and to make a Graph of it.
void bind_traces(nanobind::module_& module);

}  // namespace ooc::python
