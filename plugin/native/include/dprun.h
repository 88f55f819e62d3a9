/* The C interface of dprun: all that a host program, such as the LAMMPS plugin, sees of it.
 *
 * A model goes from file to forces in three calls:
 *
 *   dprun_read       one process reads the file and gets a hand-over, a block of bytes;
 *   dprun_open       every process turns a copy of that block into an engine;
 *   engine->evaluate once per step.
 *
 * Lengths are in Angstrom and energies in eV. Arrays are dense and row-major, and stay the
 * caller's. Functions that can fail return 0, or else 1 with the dprun_error filled in; no
 * exception crosses this interface. An engine serves one call at a time, and different engines
 * may be used from different threads at once.
 *
 * The header ties together the parts of one release. It may change in the next.
 */
#ifndef DPRUN_H
#define DPRUN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DPRUN_API __attribute__((visibility("default")))

typedef struct dprun_error {
  char message[2048];
  /* Indices of two atoms whose distance is zero or not a number, if that is the cause; else -1. */
  int32_t atoms[2];
} dprun_error;

/* What an engine declares about its model and itself. The pointers live as long as the engine. */
typedef struct dprun_info {
  int32_t n_types;
  const char* const* type_names; /* [n_types], or NULL if the file names no elements */
  int32_t n_cutoffs;
  const double* cutoffs; /* [n_cutoffs], largest first */
  int32_t n_fparam;
  int32_t n_aparam;
  int32_t n_charge_spin;
  const double* default_fparam;      /* [n_fparam], or NULL if the model has no default */
  const double* default_charge_spin; /* [n_charge_spin], likewise */
  int32_t message_width;             /* usual values per atom in an exchange; 0 if it makes none */
  int32_t wants_list;                /* 0 if the engine can find neighbours itself */
  const char* summary;               /* engine, device, precision and threads, for a log */
} dprun_info;

/* A full neighbour list of the local atoms. It may hold atoms beyond the cutoff. */
typedef struct dprun_list {
  const int32_t* counts;         /* [n_local] */
  const int32_t* const* indices; /* [n_local][counts[i]] */
  int32_t mask;                  /* the bits of an entry that are its index */
  int32_t rebuilt;               /* 0 only if this engine's last call had the same list */
} dprun_list;

/* Moves per-atom values, [n_all][width], between owners and their ghosts. Both functions are
 * collective: every process calls them in the same order, even one that has no atoms. */
typedef struct dprun_exchange {
  void* context;
  /* Copies each owner's row to its ghosts. */
  void (*forward)(void* context, double* values, int32_t width);
  /* Adds each ghost's row to its owner's, and leaves the ghosts' rows undefined. */
  void (*reverse)(void* context, double* values, int32_t width);
} dprun_exchange;

typedef struct dprun_input {
  int32_t n_local;
  int32_t n_all;           /* the local atoms come first, then the ghosts */
  const double* positions; /* [n_all][3] */
  const int32_t* types;    /* [n_all]; -1 for an atom that the model must not see */
  const dprun_list* list;  /* may be NULL if wants_list is 0 */
  /* An engine with a message width needs one of these two. */
  const int32_t* owners; /* [n_all]: the local atom of which each atom is an image */
  const dprun_exchange* exchange;
  const double* fparam;      /* [n_fparam] */
  const double* aparam;      /* [n_local][n_aparam] */
  const double* charge_spin; /* [n_charge_spin] */
  /* If not NULL, a long call asks it now and then, on the caller's thread, whether to give up. */
  int (*is_interrupted)(void);
} dprun_input;

/* The worst case of an atom with more neighbours than the model has slots; count is 0 if none. */
typedef struct dprun_overflow {
  int32_t type; /* of the neighbours, or -1 where all types share the slots */
  int32_t count;
  int32_t limit;
} dprun_overflow;

/* The caller sets the pointers, and the engine overwrites everything else and what they point to.
 * A virial's element [a][b] is force component a times position component b. */
typedef struct dprun_output {
  double energy;
  double virial[9];
  double* forces;      /* [n_all][3] */
  double* atom_energy; /* [n_local], or NULL if not wanted */
  double* atom_virial; /* [n_all][9], or NULL if not wanted */
  dprun_overflow overflow;
} dprun_output;

/* The function table that every engine implements. */
typedef struct dprun_engine {
  dprun_info info;
  int (*evaluate)(struct dprun_engine*, const dprun_input*, dprun_output*, dprun_error*);
  size_t (*memory_bytes)(const struct dprun_engine*);
  void (*close)(struct dprun_engine*); /* frees the engine */
} dprun_engine;

/* Reads a model file in a child Python process. `options` holds names and values in turn, and ends
 * with NULL. `python` is the interpreter to use unless DPRUN_PYTHON names one, or NULL for the one
 * beside this library. The caller releases *handover with free(). */
DPRUN_API int dprun_read(const char* path, const char* const* options, const char* python,
                         char** handover, size_t* size, dprun_error* error);

/* Makes an engine from a hand-over of this release, which it does not keep. */
DPRUN_API int dprun_open(const char* handover, size_t size, dprun_engine** engine,
                         dprun_error* error);

/* Not for hosts: the tables of a pair descriptor among P types, for the GPU. They are the sums of
 * empty slots [P][channels]; what filling a slot changes [P][P][channels]; the cells [P][P][2049],
 * with -1 for no piece and -2 for a pair that needs none; and each piece's middle, scale and
 * coefficients [16][channels]. The caller releases *values with free(). */
DPRUN_API int dprun_pair_tables(const char* request, size_t size, double** values, size_t* count,
                                dprun_error* error);

DPRUN_API const char* dprun_version(void);

/* The instruction sets that DPRUN_ISA may name on this CPU, fastest first, separated by spaces. */
DPRUN_API const char* dprun_instruction_sets(void);

#ifdef __cplusplus
}
#endif

#endif
