#include "shard/storage/write_buffer.h"

#include <rocksdb/memtablerep.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "proto/bytes.h"

namespace ostraca::shard {
namespace {

using rocksdb::MemTableRep;
using rocksdb::Slice;

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
constexpr std::size_t kCacheLineBytes = 64;
// RocksDB's internal keys end in a timestamp and a sequence number.
constexpr std::size_t kKeySuffixBytes = 16;
constexpr int kNodeSlots = 31;

// A key's first bytes, as numbers. They decide nearly every comparison.
using Head = std::array<std::uint64_t, 3>;

Head head_of(const Slice& internal_key) {
  Head head{};
  std::memcpy(head.data(), internal_key.data(),
              std::min(internal_key.size() - kKeySuffixBytes, sizeof head));
  for (std::uint64_t& word : head) word = big_endian(word);
  return head;
}

struct Slot {
  Head head;
  const char* entry;
};

struct alignas(kCacheLineBytes) Node {
  int count = 0;
  Node* previous = nullptr;  // Among the leaves.
  Node* next = nullptr;
  std::array<Slot, kNodeSlots> slots;
};

// Child i holds the keys from slot i - 1 up to slot i.
struct Branch : Node {
  std::array<Node*, kNodeSlots + 1> children;
};

// Memory that is freed all at once. After the first block it asks for huge pages, which spare the
// page faults and most TLB misses.
class Blocks {
 public:
  char* allocate(std::size_t size, std::size_t alignment) {
    if (size > kHugePageBytes / 8) return add_block(size, kCacheLineBytes);
    used_ = (used_ + alignment - 1) / alignment * alignment;
    if (current_ == nullptr || used_ + size > kHugePageBytes) {
      const bool is_first = current_ == nullptr;
      current_ = add_block(kHugePageBytes, kHugePageBytes);
      if (!is_first) ::madvise(current_, kHugePageBytes, MADV_HUGEPAGE);
      used_ = 0;
    }
    return current_ + std::exchange(used_, used_ + size);
  }

  std::size_t bytes() const { return bytes_; }

 private:
  char* add_block(std::size_t size, std::size_t alignment) {
    void* block = std::aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
    if (block == nullptr) throw std::bad_alloc();
    bytes_ += size;
    return static_cast<char*>(blocks_.emplace_back(block, std::free).get());
  }

  std::vector<std::unique_ptr<void, void (*)(void*)>> blocks_;
  char* current_ = nullptr;
  std::size_t used_ = 0;
  std::atomic<std::size_t> bytes_ = 0;
};

struct Position {
  const Node* leaf = nullptr;
  int index = 0;

  // Null past either end.
  const char* entry() const {
    return index >= 0 && index < leaf->count ? leaf->slots[index].entry : nullptr;
  }
  Position moved(int step) const {
    const int target = index + step;
    if (target >= leaf->count && leaf->next != nullptr) return {leaf->next, 0};
    if (target < 0 && leaf->previous != nullptr) return {leaf->previous, leaf->previous->count - 1};
    return {leaf, target};
  }
};

// Entries are only ever added. Not thread-safe.
class Tree {
 public:
  Tree(const MemTableRep::KeyComparator& compare, Blocks& blocks)
      : compare_(compare), blocks_(blocks), root_(make<Node>()), first_(root_), last_(root_) {}

  Position first() const { return {first_, 0}; }
  Position last() const { return {last_, last_->count - 1}; }

  Position lower_bound(const Slice& key) const {
    const Head head = head_of(key);
    const Node* node = root_;
    for (int level = height_; level > 0; --level) {
      node = static_cast<const Branch*>(node)->children[count_below(*node, head, key)];
    }
    return Position{node, count_below(*node, head, key)}.moved(0);
  }

  void insert(const char* entry) {
    const Slice key = compare_.decode_key(entry);
    const Slot slot{head_of(key), entry};
    if (try_to_continue_run(slot)) return;
    const Split split = insert_below(*root_, height_, slot, key);
    if (split.right == nullptr) return;
    Branch* root = make<Branch>();
    root->count = 1;
    root->slots[0] = split.separator;
    root->children[0] = root_;
    root->children[1] = split.right;
    root_ = root;
    ++height_;
  }

 private:
  struct Split {
    Node* right = nullptr;
    Slot separator{};
  };

  template <class T>
  T* make() {
    return new (blocks_.allocate(sizeof(T), alignof(T))) T;
  }

  int count_below(const Node& node, const Head& head, const Slice& key) const {
    // Fetching all of the node's lines at once costs about as much as one of the search's misses.
    for (std::size_t offset = 0; offset < sizeof(Node); offset += kCacheLineBytes) {
      __builtin_prefetch(reinterpret_cast<const char*>(&node) + offset);
    }
    const auto is_below = [&](const Slot& slot) {
      for (std::size_t word = 0; word < head.size(); ++word) {
        if (slot.head[word] != head[word]) return slot.head[word] < head[word];
      }
      return compare_(slot.entry, key) < 0;
    };
    const Slot* slots = node.slots.data();
    return static_cast<int>(std::partition_point(slots, slots + node.count, is_below) - slots);
  }

  template <class Item>
  static void insert_at(Item* items, int count, int index, const Item& item) {
    std::copy_backward(items + index, items + count, items + count + 1);
    items[index] = item;
  }

  // A write set comes sorted, so a key often belongs right after the one before it. The first key
  // of the next leaf is the separator that a search would meet. Keys with equal heads may lie in
  // either order, so they are left to the search.
  bool try_to_continue_run(const Slot& slot) {
    if (run_leaf_ == nullptr || run_leaf_->count + 1 == kNodeSlots) return false;
    const Position following = Position{run_leaf_, run_index_}.moved(1);
    if (slot.head <= run_leaf_->slots[run_index_].head) return false;
    if (following.entry() != nullptr && slot.head >= following.leaf->slots[following.index].head) {
      return false;
    }
    insert_at(run_leaf_->slots.data(), run_leaf_->count++, ++run_index_, slot);
    return true;
  }

  Split insert_in_leaf(Node& leaf, int index, const Slot& slot) {
    const bool is_run = &leaf == run_leaf_ && index == run_index_ + 1;
    insert_at(leaf.slots.data(), leaf.count++, index, slot);
    run_leaf_ = &leaf;
    run_index_ = index;
    if (leaf.count < kNodeSlots) return {};
    // A run does not come back to the leaves behind it, so they are left full.
    const int kept = is_run ? std::max(index, kNodeSlots / 2) : kNodeSlots / 2;
    const Split split = split_leaf(leaf, kept);
    if (index >= kept) {
      run_leaf_ = split.right;
      run_index_ -= kept;
    }
    return split;
  }

  Split insert_below(Node& node, int level, const Slot& slot, const Slice& key) {
    const int index = count_below(node, slot.head, key);
    if (level == 0) return insert_in_leaf(node, index, slot);
    auto& branch = static_cast<Branch&>(node);
    const Split below = insert_below(*branch.children[index], level - 1, slot, key);
    if (below.right == nullptr) return {};
    insert_at(branch.children.data(), branch.count + 1, index + 1, below.right);
    insert_at(branch.slots.data(), branch.count++, index, below.separator);
    return branch.count == kNodeSlots ? split_branch(branch) : Split();
  }

  Split split_leaf(Node& left, int kept) {
    Node* right = make<Node>();
    left.count = kept;
    right->count = kNodeSlots - left.count;
    std::copy_n(&left.slots[left.count], right->count, right->slots.begin());
    right->previous = &left;
    right->next = std::exchange(left.next, right);
    (right->next != nullptr ? right->next->previous : last_) = right;
    return {right, right->slots[0]};
  }

  Split split_branch(Branch& left) {
    Branch* right = make<Branch>();
    left.count = kNodeSlots / 2;
    right->count = kNodeSlots - left.count - 1;
    std::copy_n(&left.slots[left.count + 1], right->count, right->slots.begin());
    std::copy_n(&left.children[left.count + 1], right->count + 1, right->children.begin());
    return {right, left.slots[left.count]};
  }

  const MemTableRep::KeyComparator& compare_;
  Blocks& blocks_;
  Node* root_;
  Node* first_;
  Node* last_;
  int height_ = 0;
  Node* run_leaf_ = nullptr;  // Where the last insert went.
  int run_index_ = 0;
};

// The tree is held for less time than it takes to sleep and wake, and a scan beside the applier
// would have the two put each other to sleep at every key.
template <class Lock>
Lock take(std::shared_mutex& mutex) {
  constexpr int kSpins = 128;
  Lock lock(mutex, std::defer_lock);
  for (int spin = 0; spin < kSpins; ++spin) {
    if (lock.try_lock()) return lock;
    __builtin_ia32_pause();
  }
  lock.lock();
  return lock;
}

class WriteBuffer final : public MemTableRep {
 public:
  WriteBuffer(const KeyComparator& compare, rocksdb::Allocator* allocator)
      : MemTableRep(allocator), compare_(compare), tree_(compare, blocks_) {}

  rocksdb::KeyHandle Allocate(const std::size_t size, char** buffer) override {
    return *buffer = blocks_.allocate(size, 1);
  }
  void Insert(rocksdb::KeyHandle handle) override {
    const auto lock = take<std::unique_lock<std::shared_mutex>>(mutex_);
    tree_.insert(static_cast<const char*>(handle));
  }
  void MarkReadOnly() override { is_complete_ = true; }
  std::size_t ApproximateMemoryUsage() override { return blocks_.bytes(); }

  bool Contains(const char* key) const override {
    const auto lock = lock_to_read();
    const char* found = tree_.lower_bound(compare_.decode_key(key)).entry();
    return found != nullptr && compare_(found, key) == 0;
  }

  std::uint64_t ApproximateNumEntries(const Slice& start, const Slice& end) override {
    const auto lock = lock_to_read();
    const Position from = tree_.lower_bound(start);
    const Position to = tree_.lower_bound(end);
    std::int64_t count = to.index - from.index;
    for (const Node* leaf = from.leaf; leaf != to.leaf && leaf != nullptr; leaf = leaf->next) {
      count += leaf->count;
    }
    return static_cast<std::uint64_t>(count);
  }

  void Get(const rocksdb::LookupKey& key, void* state, bool (*visit)(void*, const char*)) override {
    // The public headers only declare LookupKey. It starts with a pointer to the encoded key.
    const auto* encoded = load<const char*>(reinterpret_cast<const char*>(&key));
    Walker walker(*this);
    walker.Seek(compare_.decode_key(encoded), encoded);
    while (walker.Valid() && visit(state, walker.key())) walker.Next();
  }

  Iterator* GetIterator(rocksdb::Arena* arena) override {
    return arena == nullptr ? new Walker(*this) : new SelfFreeingWalker(*this);
  }

 private:
  // Holds the lock only while it reads a few entries ahead, and finds its place again if an insert
  // has shifted it. It may thus pass over an entry that is newer than itself, which RocksDB would
  // hide from it anyway.
  class Walker : public Iterator {
   public:
    explicit Walker(const WriteBuffer& buffer) : buffer_(buffer) {}

    bool Valid() const override { return entry_ != nullptr; }
    const char* key() const override { return entry_; }
    void Next() override { step(1); }
    void Prev() override { step(-1); }

    void Seek(const Slice& key, const char* /*encoded*/) override {
      const auto lock = buffer_.lock_to_read();
      go_to(buffer_.tree_.lower_bound(key));
    }
    void SeekForPrev(const Slice& key, const char* /*encoded*/) override {
      const auto lock = buffer_.lock_to_read();
      go_to(buffer_.tree_.lower_bound(key));
      if (entry_ == nullptr || buffer_.compare_(entry_, key) != 0) go_to(position_.moved(-1));
    }
    void SeekToFirst() override {
      const auto lock = buffer_.lock_to_read();
      go_to(buffer_.tree_.first());
    }
    void SeekToLast() override {
      const auto lock = buffer_.lock_to_read();
      go_to(buffer_.tree_.last());
    }

   private:
    void step(int direction) {
      if (direction != direction_ || taken_ == count_) read_ahead(direction);
      entry_ = ahead_[taken_++];
    }

    // Twice as far each time, since most walks are short.
    void read_ahead(int direction) {
      const std::size_t reach = std::min(2 * count_ + 1, ahead_.size());
      const auto lock = buffer_.lock_to_read();
      if (position_.entry() != entry_) {
        position_ = buffer_.tree_.lower_bound(buffer_.compare_.decode_key(entry_));
      }
      direction_ = direction;
      for (taken_ = count_ = 0; count_ < reach && position_.entry() != nullptr; ++count_) {
        position_ = position_.moved(direction);
        ahead_[count_] = position_.entry();
        // Entries lie in the order of their arrival, so a walk would otherwise miss at each.
        __builtin_prefetch(ahead_[count_]);
      }
    }

    void go_to(Position position) {
      position_ = position;
      entry_ = position.entry();
      taken_ = count_ = 0;
    }

    const WriteBuffer& buffer_;
    Position position_;  // Of the last entry that it has read.
    const char* entry_ = nullptr;
    std::array<const char*, kNodeSlots> ahead_{};
    std::size_t count_ = 0;
    std::size_t taken_ = 0;
    int direction_ = 0;
  };

  // RocksDB expects this one to lie in its arena, whose interface is private, and so only destroys
  // it. Its memory is freed once its thread destroys the next.
  class SelfFreeingWalker final : public Walker {
   public:
    using Walker::Walker;
    ~SelfFreeingWalker() override {
      thread_local std::unique_ptr<void, void (*)(void*)> last(
          nullptr, [](void* memory) { ::operator delete(memory); });
      last.reset(this);
    }
  };

  std::shared_lock<std::shared_mutex> lock_to_read() const {
    using Lock = std::shared_lock<std::shared_mutex>;
    return is_complete_ ? Lock() : take<Lock>(mutex_);
  }

  const KeyComparator& compare_;
  Blocks blocks_;
  mutable std::shared_mutex mutex_;
  std::atomic<bool> is_complete_ = false;
  Tree tree_;
};

class Factory final : public rocksdb::MemTableRepFactory {
 public:
  const char* Name() const override { return "ostraca.WriteBuffer"; }

  using MemTableRepFactory::CreateMemTableRep;
  MemTableRep* CreateMemTableRep(const MemTableRep::KeyComparator& compare,
                                 rocksdb::Allocator* allocator, const rocksdb::SliceTransform*,
                                 rocksdb::Logger*) override {
    return new WriteBuffer(compare, allocator);
  }
};

}  // namespace

std::shared_ptr<rocksdb::MemTableRepFactory> make_write_buffer_factory() {
  return std::make_shared<Factory>();
}

}  // namespace ostraca::shard
