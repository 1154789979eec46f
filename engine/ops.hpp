#pragma once

// Every differentiable op.
#include <fedengine/engine/ops/concatenate.hpp>
#include <fedengine/engine/ops/conv.hpp>
#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/engine/ops/embedding.hpp>
#include <fedengine/engine/ops/linear.hpp>
#include <fedengine/engine/ops/linear_transposed.hpp>
#include <fedengine/engine/ops/loss.hpp>
#include <fedengine/engine/ops/matmul.hpp>
#include <fedengine/engine/ops/noise.hpp>
#include <fedengine/engine/ops/norm.hpp>
#include <fedengine/engine/ops/pool.hpp>
#include <fedengine/engine/ops/recurrent.hpp>
#include <fedengine/engine/ops/reduce.hpp>
