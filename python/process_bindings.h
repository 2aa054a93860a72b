#pragma once

#include <nanobind/nanobind.h>

namespace ooc::python {

void bind_processes(nanobind::module_& module);

}  // namespace ooc::python
