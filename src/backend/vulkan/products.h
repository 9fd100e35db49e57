/* Chooses the shaders of products, and their shapes. */
#pragma once

#include "backend/gpu/op/product.h"

/* products.c */
extern const cria_product_calls cria_vulkan_products;

/* tiles.c */
void cria_vulkan_prepare_tiles(cria_gpu_backend *g, cria_gpu_product *p);
int cria_vulkan_count_tile_shapes(const cria_device *device);

/* few.c */
void cria_vulkan_prepare_few(cria_gpu_backend *g, cria_gpu_product *p);
void cria_vulkan_shape_few(const cria_device *device, gpu_product *job);
void cria_vulkan_prepare_floats(cria_gpu_backend *g, cria_gpu_product *p); /* For many tokens. */
