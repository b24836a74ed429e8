// Holds a stream until the host has queued the work behind it, so that events around a short
// kernel time the kernel and not Python's pace of launching.
//
// If launches block (CUDA_LAUNCH_BLOCKING, a sanitizer, a full queue) the host never gets to
// open the gate. The limit turns that deadlock into a short delay. It counts polls of host memory,
// about a microsecond each, because clock64() has only 20 bits on some Radeon cards.
extern "C" __global__ void wait_at_gate(const volatile unsigned* is_open, unsigned max_polls) {
  for (unsigned polls = 0; polls < max_polls && !*is_open; ++polls) {
  }
}
