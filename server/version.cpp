#include "server/version.h"

namespace ostraca {

std::string_view ostraca_version() { return OSTRACA_VERSION; }

}  // namespace ostraca
