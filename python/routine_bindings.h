#pragma once

#include <nanobind/nanobind.h>

namespace ooc::python {

/// The classes of train/shared_engine.h, after those of `bind_traces`.
void bind_routines(nanobind::module_& module);

}  // namespace ooc::python
