#include <fmt/core.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "server/query/geo/near.h"
#include "server/query/match/searches.h"
#include "shard/planner/scan_source.h"
#include "tests/unit/shard/indexed_collection.h"

namespace ostraca::test {
namespace {

using query::geo::Pair;

// Where cells have their edges and corners, and where coordinates wrap.
constexpr Pair kHubs[] = {{0, 0}, {45, 35.26}, {180, 10}, {-60, 88}, {100, -30}};
constexpr double kSizes[] = {0.0005, 0.25, 4};

// Makes JSON text. Shapes lie on grids around a few hubs, so that many touch.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }

  Document document(int id) {
    const std::string pairs = below(5) == 0 ? fmt::format("[{},{}]", pair(), pair()) : pair();
    return parse_json(fmt::format(R"({{"_id": {}, "k": {}, "g": {}, "p": {}}})", id, below(3),
                                  below(4) == 0 ? pair() : shape(), pairs));
  }

  std::string region() {
    switch (below(7)) {
      case 0: return within("p", "$box", fmt::format("[{},{}]", pair(), pair()));
      case 1: return within("p", "$center", fmt::format("[{},{}]", pair(), size() * below(5)));
      case 2: return within("p", "$polygon", ring());
      case 3:
        return within(below(2) == 0 ? "p" : "g", "$centerSphere",
                      fmt::format("[{},{}]", pair(), size() * below(9) / 50));
      case 4: return within(below(2) == 0 ? "p" : "g", "$geometry", polygon());
      default: return fmt::format(R"("g": {{"$geoIntersects": {{"$geometry": {}}}}})", shape());
    }
  }

  std::string near() {
    constexpr std::string_view kStarts[] = {R"("p": {"$near")", R"("p": {"$nearSphere")",
                                            R"("g": {"$nearSphere")"};
    return fmt::format(R"({}: {}, "$minDistance": {}, "$maxDistance": {}}})", kStarts[below(3)],
                       pair(), size() * below(2) / 20, size() * below(20));
  }

 private:
  double size() { return kSizes[below(std::size(kSizes))]; }

  static std::string text(Pair point) {
    const double x = point.x > 180 ? point.x - 360 : point.x;
    return fmt::format("[{},{}]", x, std::min(point.y, 90.0));
  }
  Pair corner(double step) {
    const Pair hub = kHubs[below(std::size(kHubs))];
    return {hub.x + step * (below(7) - 3), hub.y + step * (below(7) - 6)};
  }
  std::string pair() {
    const double step = size();
    const Pair low = corner(step);
    return text({low.x, low.y + step * below(4)});
  }
  std::string ring() {
    const double step = size();
    const Pair low = corner(step);
    const Pair high{low.x + step * (1 + below(3)), std::min(low.y + step * (1 + below(3)), 89.0)};
    return fmt::format("[{0},{1},{2},{3},{0}]", text(low), text({high.x, low.y}), text(high),
                       text({low.x, high.y}));
  }
  std::string line() {
    const double step = size();
    const Pair from = corner(step);
    return fmt::format("[{},{}]", text(from), text({from.x + step * below(3), from.y + step}));
  }

  static std::string geojson(std::string_view type, const std::string& coordinates) {
    return fmt::format(R"({{"type": "{}", "coordinates": {}}})", type, coordinates);
  }
  std::string polygon() { return geojson("Polygon", "[" + ring() + "]"); }
  std::string shape() {
    switch (below(5)) {
      case 0: return polygon();
      case 1: return geojson("LineString", line());
      case 2: return geojson("MultiPoint", fmt::format("[{},{}]", pair(), pair()));
      default: return geojson("Point", pair());
    }
  }
  static std::string within(std::string_view path, std::string_view kind,
                            const std::string& shape) {
    return fmt::format(R"("{}": {{"$geoWithin": {{"{}": {}}}}})", path, kind, shape);
  }

  std::mt19937 random_;
};

struct Answer {
  std::vector<Document> documents;
  query::Examined examined;
};

Answer ask(IndexedCollection& c, const query::Filter& filter,
           std::optional<std::int64_t> limit = {}) {
  const query::Environment environment;
  const query::ScanRequest request{.filter = std::make_shared<query::Filter>(filter),
                                   .limit = limit,
                                   .needed = query::NeededFields::everything()};
  const auto source = shard::open_scan({c.read()}, request, environment);
  Answer answer;
  query::for_each_row(*source,
                      [&](const query::Row& row) { answer.documents.emplace_back(row.document); });
  answer.examined = source->examined();
  return answer;
}

std::vector<int> matching_ids(const std::vector<Document>& documents, const query::Filter& filter) {
  std::vector<int> ids;
  for (const Document& document : documents) {
    if (filter.matches(document)) ids.push_back(document["_id"].as_int());
  }
  std::ranges::sort(ids);
  return ids;
}

bool is_nearest_first(const std::vector<Document>& documents, const query::Filter& filter) {
  const query::Predicate* near = query::find_search(filter, query::Test::kNear);
  return near == nullptr || std::ranges::is_sorted(documents, {}, [&](const Document& document) {
           return query::near_of(*near).nearest(document, near->path).value().distance;
         });
}

TEST_CASE("a geospatial index gives the answer of testing every document") {
  constexpr int kDocuments = 200;
  constexpr int kSearches = 150;
  constexpr std::string_view kSphereKeys[] = {R"({"g": "2dsphere", "k": 1})",
                                              R"({"k": -1, "g": "2dsphere"})"};
  for (unsigned seed = 0; seed < std::size(kSphereKeys); ++seed) {
    Generator generator(seed);
    IndexedCollection c;
    std::vector<Document> documents;
    for (int id = 0; id < kDocuments; ++id) documents.push_back(generator.document(id));
    c.create_index(fmt::format(R"({{"key": {}, "name": "g"}})", kSphereKeys[seed]));
    c.insert(documents);
    c.create_index(R"({"key": {"p": "2d", "k": 1}, "name": "p"})");
    for (int id = 0; id < kDocuments; id += 9) c.change(id, documents[id] = generator.document(id));
    REQUIRE(c.indexes_are_exact());

    std::size_t matches = 0;
    for (int i = 0; i < kSearches; ++i) {
      const std::string json = "{" + (i % 3 == 0 ? generator.near() : generator.region()) +
                               (generator.below(2) == 0 ? R"(, "k": 1})" : "}");
      CAPTURE(seed, json);
      const Document spec = parse_json(json);
      const query::Filter filter = query::parse_scan_filter(spec, {});
      const std::vector<Document> found = ask(c, filter).documents;
      CHECK(matching_ids(found, {}) == matching_ids(documents, filter));
      CHECK(is_nearest_first(found, filter));
      matches += found.size();
    }
    CHECK(matches > kSearches);
  }
}

TEST_CASE("a pair may have further members, but not a place that its index would miss") {
  for (const char* kind : {"2d", "2dsphere"}) {
    IndexedCollection c;
    c.create_index(fmt::format(R"({{"key": {{"p": "{}"}}, "name": "p"}})", kind));
    c.insert(parse_json(R"({"_id": 1, "p": [5, 0, 9, {"name": "here"}]})"));
    CHECK_THROWS_AS(c.insert(parse_json(R"({"_id": 2, "p": [5, 0, [50, 50]]})")), Error);
  }
}

TEST_CASE("a geospatial search reads little more than it finds") {
  constexpr int kSide = 50;
  IndexedCollection c;
  std::vector<Document> documents;
  for (int id = 0; id < kSide * kSide; ++id) {
    const std::div_t place = std::div(id, kSide);
    const Array pair{10 + place.quot * 0.01, 20 + place.rem * 0.01};
    documents.push_back({{"_id", id}, {"g", pair}, {"p", pair}});
  }
  c.insert(documents);
  c.create_index(R"({"key": {"g": "2dsphere"}, "name": "g"})");
  c.create_index(R"({"key": {"p": "2d"}, "name": "p"})");
  for (const std::string_view json :
       {R"({"g": {"$nearSphere": [10.251, 20.252]}})", R"({"p": {"$near": [10.251, 20.252]}})",
        R"({"g": {"$geoWithin": {"$centerSphere": [[10.25, 20.25], 0.0003]}}})",
        R"({"p": {"$geoWithin": {"$box": [[10.2, 20.2], [10.23, 20.23]]}}})"}) {
    CAPTURE(json);
    const Document spec = parse_json(json);
    const Answer answer = ask(c, query::parse_scan_filter(spec, {}), 5);
    CHECK(answer.documents.size() == 5);
    CHECK(answer.examined.documents <= 20);
    CHECK(answer.examined.keys <= kSide * kSide / 4);
  }
}

}  // namespace
}  // namespace ostraca::test
