#pragma once

#include "server/commands/command.h"

// The rules of the commands that need something else than one action on one resource; see
// Privilege. A rule runs before its command's handler has looked at the arguments, and lets through
// what is too malformed to reach anything.
namespace ostraca::auth::rules {

// For a command whose handler shows or touches only what is the caller's.
void any_user(const Clearance& clearance, const Arguments& args);

void insert(const Clearance& clearance, const Arguments& args);
void update(const Clearance& clearance, const Arguments& args);
void find_and_modify(const Clearance& clearance, const Arguments& args);
void bulk_write(const Clearance& clearance, const Arguments& args);
void aggregate(const Clearance& clearance, const Arguments& args);
void explain(const Clearance& clearance, const Arguments& args);
void file_md5(const Clearance& clearance, const Arguments& args);
void data_size(const Clearance& clearance, const Arguments& args);

void create(const Clearance& clearance, const Arguments& args);
void modify_collection(const Clearance& clearance, const Arguments& args);
void rename(const Clearance& clearance, const Arguments& args);
void clone_as_capped(const Clearance& clearance, const Arguments& args);
void list_collections(const Clearance& clearance, const Arguments& args);
void validate_metadata(const Clearance& clearance, const Arguments& args);
void compact(const Clearance& clearance, const Arguments& args);
void list_snapshot(const Clearance& clearance, const Arguments& args);
void check_metadata(const Clearance& clearance, const Arguments& args);

void profile(const Clearance& clearance, const Arguments& args);
void current_op(const Clearance& clearance, const Arguments& args);
void kill_op(const Clearance& clearance, const Arguments& args);
void read_balancer(const Clearance& clearance, const Arguments& args);
void steer_balancer(const Clearance& clearance, const Arguments& args);

}  // namespace ostraca::auth::rules
