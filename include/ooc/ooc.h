#pragma once

#include "ooc/error.h"
#include "ooc/graph.h"
#include "ooc/graph_builder.h"
#include "ooc/onnx.h"
#include "ooc/options.h"
#include "ooc/plan.h"
#include "ooc/predictor.h"
#include "ooc/session.h"
#include "ooc/trainer.h"
