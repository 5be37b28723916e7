/* Runs one nngen-like accelerator. C99, with no allocation and no operating system.
 * It has been tested against simulated hardware only, never on a device.
 *
 * Call accel_open once. For each sample: accel_set_input, accel_run, accel_get_output.
 * Values are real numbers in the ONNX model's own layout; the driver scales, transposes and pads them.
 */
#ifndef ACCEL_DRIVER_H
#define ACCEL_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The build puts the design here. */

typedef enum {
    ACCEL_OK,
    ACCEL_MISSING_HOOK,
    ACCEL_BAD_MEMORY,
    ACCEL_WRONG_BITSTREAM,
    ACCEL_DAMAGED_PARAMETERS,
    ACCEL_UNKNOWN_FORMAT,
    ACCEL_WRONG_PARAMETERS,
    ACCEL_NO_SUCH_TENSOR,
    ACCEL_WRONG_COUNT,
    ACCEL_NOT_A_NUMBER,
    ACCEL_TIMEOUT,
    ACCEL_STUCK,
    ACCEL_BUS_ERROR,
    ACCEL_EXTERN_FAILED,
    ACCEL_UNEXPECTED_EXTERN,
    ACCEL_TOO_LONG,
    ACCEL_TOO_MANY,
    ACCEL_BAD_LENGTH,
    ACCEL_OUT_OF_RANGE,
    ACCEL_INPUT_NOT_SET,
    ACCEL_BAD_PROGRAM,
    ACCEL_CACHE_FULL,
    ACCEL_NO_SUCH_TOKEN,
    ACCEL_OUT_OF_TURN,
    ACCEL_NOT_PIXELS,
    ACCEL_OTHER_TAIL
} accel_status;

typedef struct accel_device accel_device;

typedef struct {
    void *context; /* every hook's first argument */
    /* Offsets count bytes from the core's base. With GCC or Clang, the driver puts barriers around these. With another
     * compiler, or before Armv7, a write must follow earlier stores to memory, and a read precede later loads. */
    uint32_t (*read_register)(void *context, uint32_t offset);
    void (*write_register)(void *context, uint32_t offset, uint32_t value);
    /* Any clock that counts up. It may wrap. */
    uint32_t (*milliseconds)(void *context);
    /* Write the processor's cached copy to memory; drop that copy. NULL if the memory is uncached or coherent. */
    void (*flush)(void *context, void *start, size_t bytes);
    void (*invalidate)(void *context, void *start, size_t bytes);
    /* Returns once the interrupt line is high or the time is up. It may return early. NULL polls. */
    void (*wait_for_interrupt)(void *context, uint32_t milliseconds);
    /* Calls accel_get_operand and accel_set_result, and returns 0. NULL if the model has no extern. */
    int (*serve_extern)(void *context, accel_device *device, unsigned number);
} accel_hooks;

typedef struct {
    uint32_t cycles, array_cycles, bytes_read, bytes_written;
} accel_counters;

typedef struct {
    const char *name;   /* of the input */
    int channel;        /* the place on the stored tensor's last axis, or -1 for all */
    double least, most; /* of the values that were given */
    double low, high;   /* what the build expects */
} accel_misfit;

typedef struct {
    const char *name;
    uint32_t measured, predicted; /* cycles */
} accel_layer;

struct accel_device {
    /* After ACCEL_BUS_ERROR: 2 is SLVERR and 3 DECERR, plus 4 for a write; and the bus address. */
    uint32_t error, error_address;
    accel_counters counters; /* of the latest run */
    /* Set it to 1 after accel_open, and inputs far from the calibrated range saturate, and are not refused. */
    int allow_out_of_range;
    accel_misfit misfit; /* after ACCEL_OUT_OF_RANGE */
    /* The rest is the driver's own. */
    accel_hooks hooks;
    uint8_t *memory;
    uint32_t bus_address;
    int serving; /* the extern's number, or -1 */
    int is_running, has_this_tail;
    uint32_t inputs_at, run_at, outputs_at; /* each is 0 or ACCEL_SPARE_ADDRESS */
    uint8_t is_set[ACCEL_TENSORS];
    uint32_t known, latest_row; /* the tokens in a decoder's cache, and where the last one's logits are */
#ifdef ACCEL_SEQUENCES
    uint32_t starts[ACCEL_SEQUENCES + 1]; /* each sequence's first token, and then the number of tokens */
#endif
};

/* `memory` is ACCEL_MEMORY_BYTES or more, physically contiguous, and shares no cache line with other data. The
 * accelerator sees it at `bus_address`. `parameters` is the content of parameters.bin, which is copied.
 * Use the device only if this gives ACCEL_OK. */
accel_status accel_open(accel_device *device, const accel_hooks *hooks, void *memory, size_t memory_bytes,
                        uint64_t bus_address, const void *parameters, size_t parameter_bytes);

/* Takes new weights and scales, after which the inputs must be set again. If they are refused, the old ones stay. */
accel_status accel_load_parameters(accel_device *device, const void *parameters, size_t parameter_bytes);

/* Moves to other memory, after which the old may be freed. Set the inputs again. */
accel_status accel_relocate(accel_device *device, void *memory, size_t memory_bytes, uint64_t bus_address);

/* Values far from the calibrated range are refused. After any refusal, the input must be set again. */
accel_status accel_set_input(accel_device *device, const char *name, const float *values, size_t count);
accel_status accel_get_output(accel_device *device, const char *name, float *values, size_t count);

/* For an input that takes pixels: a camera's bytes, row by row and pixel by pixel, in the model's order of channels. */
accel_status accel_set_pixels(accel_device *device, const char *name, const uint8_t *pixels, size_t count);

/* A tensor's bytes, in the manifest's `stored` form. */
accel_status accel_set_stored(accel_device *device, const char *name, const void *data, size_t bytes);
accel_status accel_get_stored(accel_device *device, const char *name, void *data, size_t bytes);

#ifdef ACCEL_SEQUENCES
/* This design is ragged. For each batch, first give the lengths: up to ACCEL_SEQUENCES of them, each from 0 to
 * ACCEL_LONGEST, and ACCEL_CAPACITY in all. If they are refused, the old ones stay.
 * accel_set_input and accel_get_output then move all the tokens, end to end. */
accel_status accel_set_lengths(accel_device *device, const uint32_t *lengths, size_t count);

/* Or these move one sequence, such as a row of a padded array. `count` is its length times the tensor's PER_TOKEN. */
accel_status accel_set_sequence(accel_device *device, const char *name, unsigned sequence, const float *values,
                                size_t count);
accel_status accel_get_sequence(accel_device *device, const char *name, unsigned sequence, float *values, size_t count);
#endif

/* The hardware may work for `timeout_ms` without finishing or reaching an extern. A failed run leaves it reset. */
accel_status accel_run(accel_device *device, uint32_t timeout_ms);

#if ACCEL_SPARE_ADDRESS
/* accel_run in two halves. Between them, set every input of the next frame, and get the outputs of the last one. */
accel_status accel_start(accel_device *device);
accel_status accel_wait(accel_device *device, uint32_t timeout_ms);
#endif

#ifdef ACCEL_TAIL_FLOATS
/* Computes the tail from the latest outputs, in that many floats of yours. */
accel_status accel_run_tail(accel_device *device, float *floats);

/* One of its results, within those floats; NULL if there is none of that name. */
const float *accel_result(const float *floats, const char *name, size_t *count);
#endif

/* Non-maximum suppression. A box is two opposite corners. It lists up to `most` boxes in `kept`, the best first, that
 * score above `least_score` and whose intersection over union with each better one is at most `most_overlap`. It gives
 * their number, and overwrites the scores. */
size_t accel_suppress(const float *boxes, float *scores, size_t count, float least_score, float most_overlap,
                      size_t *kept, size_t most);

#if ACCEL_LAYERS
/* Fills that many layers. The core counts one in a run, so this runs the inputs that are set once for each. */
accel_status accel_cycles_by_layer(accel_device *device, accel_layer *layers, uint32_t timeout_ms);
#endif

/* The next frame begins with a state of zeros, or a decoder's next token with an empty cache. */
accel_status accel_reset_state(accel_device *device);

#ifdef ACCEL_CONTEXT
/* This design is a decoder, so call these in place of accel_set_input, accel_run and accel_get_output.
 * From an empty cache, it gives the `count` likeliest tokens after a prompt. `timeout_ms` is for each run. */
accel_status accel_generate(accel_device *device, const uint32_t *prompt, size_t prompt_count, uint32_t *tokens,
                            size_t count, uint32_t timeout_ms);

/* Or, to stream, sample or stop early: add tokens to the cache, and look at what follows the last. Refused tokens
 * leave the cache as it was. A failed run, new parameters and other memory empty it. */
accel_status accel_feed(accel_device *device, const uint32_t *tokens, size_t count, uint32_t timeout_ms);
accel_status accel_likeliest(accel_device *device, uint32_t *token);
accel_status accel_get_logits(accel_device *device, float *values, size_t count); /* ACCEL_LOGITS of them */
#endif

/* Only within serve_extern. */
accel_status accel_get_operand(accel_device *device, unsigned number, float *values, size_t count);
accel_status accel_set_result(accel_device *device, const float *values, size_t count);

/* Aborts any run. */
accel_status accel_reset(accel_device *device);

/* The cause and the way out, for people. */
const char *accel_message(accel_status status);

#ifdef __cplusplus
}
#endif

#endif
