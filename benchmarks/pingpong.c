/* A plain ping-pong between host buffers, which benchmarks/pingpong.py runs beside gpubw's. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 20, WARMUPS = 4, PAGE_BYTES = 4096 };
static const double SAMPLE_SECONDS = 0.005;

static double one_way_seconds(char *buffer, int size, int trips, int rank) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int trip = 0; trip < trips; trip++) {
        if (rank == 0) MPI_Send(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(buffer, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    return (MPI_Wtime() - start) / (2 * trips);
}

static int ascending(const void *one, const void *other) {
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

double median_one_way_seconds(int size) {
    int rank, trips = 1, huge = size >= 1 << 26, samples = huge ? SAMPLES / 4 : SAMPLES;
    void *buffer;
    double seconds[SAMPLES];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (posix_memalign(&buffer, PAGE_BYTES, size)) MPI_Abort(MPI_COMM_WORLD, 1);
    memset(buffer, rank + 1, size);
    for (int warmup = 0; warmup < (huge ? 1 : WARMUPS); warmup++) {
        trips = 1 + SAMPLE_SECONDS / (2 * one_way_seconds(buffer, size, trips, rank));
        MPI_Bcast(&trips, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    for (int i = 0; i < samples; i++) seconds[i] = one_way_seconds(buffer, size, trips, rank);
    free(buffer);
    qsort(seconds, samples, sizeof *seconds, ascending);
    return (seconds[(samples - 1) / 2] + seconds[samples / 2]) / 2;
}
