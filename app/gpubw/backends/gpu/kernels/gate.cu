// Holds a stream until the host has queued the work behind it, so that events around a short
// kernel time the kernel and not Python's pace of launching.
//
// If launches block (CUDA_LAUNCH_BLOCKING, a sanitizer, a full queue) the host never gets to
// open the gate. The cycle limit turns that deadlock into a short delay.
extern "C" __global__ void wait_at_gate(const volatile unsigned* is_open, long long max_cycles) {
  const long long start = clock64();
  while (!*is_open && clock64() - start < max_cycles) {
  }
}
