/* Frames: whole tensors as bytes, runs that overlap the processor's work, and the cycles of each layer. */

static accel_status store_rows(accel_device *device, unsigned number, const uint8_t *data, uint32_t row, uint32_t pitch) {
    const struct span span = whole(device, number);
    if (row == pitch) row = pitch = span.bytes;
    for (uint32_t n = 0; n < span.bytes / pitch; n++) copy(device->memory + span.address + n * pitch, data + n * row, row);
    flush(device, span.address, span.bytes);
    device->is_set[number] = 1;
    return ACCEL_OK;
}

accel_status accel_set_pixels(accel_device *device, const char *name, const uint8_t *pixels, size_t count) {
    const unsigned n = find(name, 0, ACCEL_INPUTS);
    if (n == ACCEL_TENSORS) return ACCEL_NO_SUCH_TENSOR;
    device->is_set[n] = 0;
    if (tensors[n].is_signed || tensors[n].bits != 8) return ACCEL_NOT_PIXELS;
    if (count != tensors[n].count) return ACCEL_WRONG_COUNT;
    return store_rows(device, n, pixels, tensors[n].row, tensors[n].padded_row);
}

accel_status accel_set_stored(accel_device *device, const char *name, const void *data, size_t bytes) {
    const unsigned n = find(name, 0, ACCEL_INPUTS);
    if (n == ACCEL_TENSORS) return ACCEL_NO_SUCH_TENSOR;
    device->is_set[n] = 0;
    return bytes == tensors[n].bytes ? store_rows(device, n, (const uint8_t *)data, 1, 1) : ACCEL_WRONG_COUNT;
}

accel_status accel_get_stored(accel_device *device, const char *name, void *data, size_t bytes) {
    const unsigned n = find(name, ACCEL_INPUTS, ACCEL_OUTPUTS);
    if (n == ACCEL_TENSORS) return ACCEL_NO_SUCH_TENSOR;
    if (bytes != tensors[n].bytes) return ACCEL_WRONG_COUNT;
    if (overwrites_outputs(device)) return ACCEL_OUT_OF_TURN;
    invalidate(device, whole(device, n));
    copy((uint8_t *)data, device->memory + whole(device, n).address, bytes);
    return ACCEL_OK;
}

#if ACCEL_SPARE_ADDRESS
accel_status accel_start(accel_device *device) {
    const accel_status status = has_inputs(device) ? begin_run(device) : ACCEL_INPUT_NOT_SET;
    if (status != ACCEL_OK) return status;
    device->inputs_at = ACCEL_SPARE_ADDRESS - device->run_at;
    memset(device->is_set, 0, sizeof device->is_set);
    return ACCEL_OK;
}

accel_status accel_wait(accel_device *device, uint32_t timeout_ms) {
    const accel_status status = end_run(device, timeout_ms);
    if (status != ACCEL_OK || bases[0].offset) return status;
    move_tensors(device, ACCEL_INPUTS, ACCEL_OUTPUTS, 0, device->outputs_at = ACCEL_SPARE_ADDRESS);
    return ACCEL_OK;
}
#endif

#if ACCEL_LAYERS
accel_status accel_cycles_by_layer(accel_device *device, accel_layer *measured, uint32_t timeout_ms) {
    accel_status status = has_inputs(device) ? ACCEL_OK : ACCEL_INPUT_NOT_SET;
    put(device, REG_COUNT_DIVIDER, 0);
    for (uint32_t n = 0; n < ACCEL_LAYERS && status == ACCEL_OK; n++) {
        put(device, REG_COUNT_STEP, n + 1);
        status = run_hardware(device, timeout_ms);
        measured[n] = layers[n];
        measured[n].measured = get(device, REG_COUNT);
    }
    return status;
}
#endif
