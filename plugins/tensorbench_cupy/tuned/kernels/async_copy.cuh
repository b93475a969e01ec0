// This file copies from global to shared memory in the background, which needs sm_80 or later.

__device__ inline unsigned shared_address(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

// Starts a copy of a pack, of which only the first `bytes` are read. The rest become zeros.
__device__ inline void copy_pack_async(void* shared, const void* global, int bytes = PACK_BYTES) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
               : : "r"(shared_address(shared)), "l"(global), "r"(bytes) : "memory");
}

// Starts a copy of BYTES bytes. If the source does not exist, zeros are written instead.
template <int BYTES>
__device__ void copy_async(void* shared, const void* global, bool exists) {
  const unsigned bytes = exists ? BYTES : 0;
  if constexpr (BYTES == PACK_BYTES) {  // Only the widest copy can bypass the L1.
    copy_pack_async(shared, global, bytes);
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 : : "r"(shared_address(shared)), "l"(global), "n"(BYTES), "r"(bytes) : "memory");
  }
}

__device__ inline void end_group_of_copies() { asm volatile("cp.async.commit_group;"); }

// Waits for all of the warp's groups of copies but the latest UNFINISHED.
template <int UNFINISHED>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(UNFINISHED) : "memory");
  __syncwarp();
}

// This barrier lives in shared memory, and threads can arrive at it without waiting.
struct Barrier {
  unsigned long long state;

  __device__ void set_up(unsigned arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" : : "r"(shared_address(this)), "r"(arrivals));
  }

  __device__ void arrive() {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }"
                 : : "r"(shared_address(this)) : "memory");
  }

  __device__ void wait(unsigned phase) const {
    for (unsigned done = 0; !done;) {
      asm volatile("{ .reg .pred done;"
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
                   "  mbarrier.try_wait.parity.shared.b64 done, [%1], %2;"
#else
                   "  mbarrier.test_wait.parity.shared.b64 done, [%1], %2;"
#endif
                   "  selp.u32 %0, 1, 0, done; }"
                   : "=r"(done) : "r"(shared_address(this)), "r"(phase % 2) : "memory");
    }
  }
};

// Shows what the block has written to shared memory to all its threads, and to the copy engine and
// the tensor cores.
__device__ inline void publish_shared() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
#endif
  __syncthreads();
}

// This queue lives in shared memory. One warp pushes, and each of READERS warps reads every item.
template <class Item, int SLOTS, int READERS>
struct Queue {
  Item items[SLOTS];
  Barrier full[SLOTS], empty[SLOTS];

  // One thread calls this. A block that has several queues then publishes all of them at once.
  __device__ void set_up_barriers() {
#pragma unroll
    for (int i = 0; i < SLOTS; ++i) full[i].set_up(WARP), empty[i].set_up(READERS * WARP);
  }

  __device__ void set_up() {
    if (threadIdx.x == 0) set_up_barriers();
    publish_shared();
  }

  __device__ void push(unsigned index, const Item& item) {
    if (index >= SLOTS) empty[index % SLOTS].wait(index / SLOTS - 1);
    Item& slot = items[index % SLOTS];
    Barrier& filled = full[index % SLOTS];
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (lane() == 0) {
      asm volatile("mbarrier.expect_tx.shared.b64 [%0], %3;"
                   "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                   " [%1], [%2], %3, [%0];"
                   : : "r"(shared_address(&filled)), "r"(shared_address(&slot)), "l"(&item),
                       "n"(sizeof item) : "memory");
    }
#else
    for (int at = lane() * PACK_BYTES; at < sizeof item; at += WARP * PACK_BYTES) {
      copy_pack_async((char*)&slot + at, (const char*)&item + at);
    }
    end_group_of_copies();
    wait_for_copies<0>();
#endif
    filled.arrive();
    __syncwarp();
  }

  __device__ const Item& wait_for(unsigned index) const {
    full[index % SLOTS].wait(index / SLOTS);
    return items[index % SLOTS];
  }

  __device__ void release(unsigned index) { empty[index % SLOTS].arrive(); }
};
