#include "server/query/expression/operator.h"
#include "server/query/metadata.h"

namespace ostraca::query {
namespace {

class MetaNode final : public Node {
 public:
  explicit MetaNode(Meta meta) : meta_(meta) {}

  Value evaluate(Frame& frame) const override { return metadata_of(frame.root())[name_of(meta_)]; }
  void add_needed_fields(NeededFields& needed) const override {
    needed.add_metadata(set_of(meta_));
  }

 private:
  Meta meta_;
};

NodePtr parse_meta_node(const Operator&, Value spec, Parser& parser) {
  const Meta meta = parse_meta(spec);
  if (meta == Meta::kTextScore || meta == Meta::kIndexKey) {
    parser.environment().note_unstable(name_of(meta));
  }
  return std::make_unique<MetaNode>(meta);
}

constexpr Operator kOperators[] = {{.name = "$meta", .parse = parse_meta_node}};

}  // namespace

std::span<const Operator> meta_operators() { return kOperators; }

}  // namespace ostraca::query
