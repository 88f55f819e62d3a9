// The fused CPU engine.
#pragma once

#include <memory>

#include "engine.h"

namespace dprun {

std::unique_ptr<Engine> open_fused(HandoverReader& reader);

}  // namespace dprun
