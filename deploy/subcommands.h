#pragma once

#include "deploy/arguments.h"

// Each returns the program's exit code, or throws Error. Their flags are in main.cpp.
namespace ostraca::deploy {

int run_up(const Arguments& arguments);
int run_status(const Arguments& arguments);
int run_down(const Arguments& arguments);
int run_advise(const Arguments& arguments);
int run_assemble(const Arguments& arguments);
int run_backup(const Arguments& arguments);
int run_restore(const Arguments& arguments);
int run_verify(const Arguments& arguments);

}  // namespace ostraca::deploy
