#pragma once

namespace ostraca::shard {

class Engine;

// A primary's duty: seals each series once enough has gathered there. It does not return.
void keep_series_sealed(Engine& engine);

}  // namespace ostraca::shard
