"""Random numbers, initializers and images."""

from keenflow.api._on_demand.spelling import under

_AUGMENTATIONS = "brightness contrast crop flip_left_right flip_up_down hue jpeg_quality saturation"

EXPORTS: dict[str, str] = {
    "ops.images.augmenting": " ".join(
        f"image.random_{name} image.stateless_random_{name}" for name in _AUGMENTATIONS.split()
    ),
    "ops.images.colors": under("image", "convert_image_dtype per_image_standardization")
    + under("image", "adjust_brightness adjust_contrast adjust_gamma adjust_hue adjust_saturation")
    + under("image", "grayscale_to_rgb hsv_to_rgb yiq_to_rgb yuv_to_rgb")
    + under("image", "rgb_to_grayscale rgb_to_hsv rgb_to_yiq rgb_to_yuv"),
    "ops.images.decoding": under("image io", "decode_bmp decode_gif decode_jpeg decode_png")
    + under("image io", "decode_and_crop_jpeg decode_image extract_jpeg_shape is_jpeg"),
    "ops.images.distorted_boxes": """
        image.sample_distorted_bounding_box image.stateless_sample_distorted_bounding_box
    """,
    "ops.images.encoding": under("image io", "encode_jpeg encode_png")
    + "image.adjust_jpeg_quality",
    "ops.images.framing": under(
        "image", "flip_left_right flip_up_down rot90 transpose central_crop"
    )
    + under("image", "crop_to_bounding_box pad_to_bounding_box resize_with_crop_or_pad"),
    "ops.images.patches": "image.extract_patches",
    "ops.images.quality": under("image", "image_gradients sobel_edges total_variation")
    + under("image", "psnr ssim ssim_multiscale"),
    "ops.images.regions": "image.crop_and_resize",
    "ops.images.resizing": under("image", "ResizeMethod resize resize_with_pad"),
    "ops.images.suppression": """
        image.non_max_suppression image.non_max_suppression_overlaps
        image.non_max_suppression_with_scores
    """,
    "stateful.random_generator": """
        random.Generator random.create_rng_state random.get_global_generator
        random.set_global_generator random.experimental.Generator
        random.experimental.create_rng_state random.experimental.get_global_generator
        random.experimental.set_global_generator
    """,
    "ops.candidates": "random.all_candidate_sampler",
    "ops.sampling.unigrams": "random.fixed_unigram_candidate_sampler",
    "ops.sampling.truncated": "random.stateless_parameterized_truncated_normal",
    "ops.initializers": """
        constant_initializer ones_initializer random_normal_initializer random_uniform_initializer
        zeros_initializer
    """,
    "ops.sampling.choices": """
        random.categorical random.shuffle random.stateless_categorical
        random.experimental.stateless_shuffle
    """,
    "ops.sampling.distributions": """
        random.gamma random.poisson random.stateless_binomial random.stateless_gamma
        random.stateless_poisson
    """,
    "ops.sampling.keys": "random.Algorithm random.experimental.Algorithm",
    "ops.sampling.stateless": """
        random.fold_in random.split random.stateless_normal random.stateless_truncated_normal
        random.stateless_uniform random.experimental.stateless_fold_in=fold_in
        random.experimental.stateless_split=split nn.experimental.stateless_dropout
    """,
}
