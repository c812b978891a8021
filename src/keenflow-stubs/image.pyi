# Written by `make public-api`.
from keenflow.ops.images.augmenting import random_brightness as random_brightness
from keenflow.ops.images.augmenting import random_contrast as random_contrast
from keenflow.ops.images.augmenting import random_crop as random_crop
from keenflow.ops.images.augmenting import random_flip_left_right as random_flip_left_right
from keenflow.ops.images.augmenting import random_flip_up_down as random_flip_up_down
from keenflow.ops.images.augmenting import random_hue as random_hue
from keenflow.ops.images.augmenting import random_jpeg_quality as random_jpeg_quality
from keenflow.ops.images.augmenting import random_saturation as random_saturation
from keenflow.ops.images.augmenting import (
    stateless_random_brightness as stateless_random_brightness,
)
from keenflow.ops.images.augmenting import stateless_random_contrast as stateless_random_contrast
from keenflow.ops.images.augmenting import stateless_random_crop as stateless_random_crop
from keenflow.ops.images.augmenting import (
    stateless_random_flip_left_right as stateless_random_flip_left_right,
)
from keenflow.ops.images.augmenting import (
    stateless_random_flip_up_down as stateless_random_flip_up_down,
)
from keenflow.ops.images.augmenting import stateless_random_hue as stateless_random_hue
from keenflow.ops.images.augmenting import (
    stateless_random_jpeg_quality as stateless_random_jpeg_quality,
)
from keenflow.ops.images.augmenting import (
    stateless_random_saturation as stateless_random_saturation,
)
from keenflow.ops.images.colors import adjust_brightness as adjust_brightness
from keenflow.ops.images.colors import adjust_contrast as adjust_contrast
from keenflow.ops.images.colors import adjust_gamma as adjust_gamma
from keenflow.ops.images.colors import adjust_hue as adjust_hue
from keenflow.ops.images.colors import adjust_saturation as adjust_saturation
from keenflow.ops.images.colors import convert_image_dtype as convert_image_dtype
from keenflow.ops.images.colors import grayscale_to_rgb as grayscale_to_rgb
from keenflow.ops.images.colors import hsv_to_rgb as hsv_to_rgb
from keenflow.ops.images.colors import per_image_standardization as per_image_standardization
from keenflow.ops.images.colors import rgb_to_grayscale as rgb_to_grayscale
from keenflow.ops.images.colors import rgb_to_hsv as rgb_to_hsv
from keenflow.ops.images.colors import rgb_to_yiq as rgb_to_yiq
from keenflow.ops.images.colors import rgb_to_yuv as rgb_to_yuv
from keenflow.ops.images.colors import yiq_to_rgb as yiq_to_rgb
from keenflow.ops.images.colors import yuv_to_rgb as yuv_to_rgb
from keenflow.ops.images.decoding import decode_and_crop_jpeg as decode_and_crop_jpeg
from keenflow.ops.images.decoding import decode_bmp as decode_bmp
from keenflow.ops.images.decoding import decode_gif as decode_gif
from keenflow.ops.images.decoding import decode_image as decode_image
from keenflow.ops.images.decoding import decode_jpeg as decode_jpeg
from keenflow.ops.images.decoding import decode_png as decode_png
from keenflow.ops.images.decoding import extract_jpeg_shape as extract_jpeg_shape
from keenflow.ops.images.decoding import is_jpeg as is_jpeg
from keenflow.ops.images.distorted_boxes import (
    sample_distorted_bounding_box as sample_distorted_bounding_box,
)
from keenflow.ops.images.distorted_boxes import (
    stateless_sample_distorted_bounding_box as stateless_sample_distorted_bounding_box,
)
from keenflow.ops.images.encoding import adjust_jpeg_quality as adjust_jpeg_quality
from keenflow.ops.images.encoding import encode_jpeg as encode_jpeg
from keenflow.ops.images.encoding import encode_png as encode_png
from keenflow.ops.images.framing import central_crop as central_crop
from keenflow.ops.images.framing import crop_to_bounding_box as crop_to_bounding_box
from keenflow.ops.images.framing import flip_left_right as flip_left_right
from keenflow.ops.images.framing import flip_up_down as flip_up_down
from keenflow.ops.images.framing import pad_to_bounding_box as pad_to_bounding_box
from keenflow.ops.images.framing import resize_with_crop_or_pad as resize_with_crop_or_pad
from keenflow.ops.images.framing import rot90 as rot90
from keenflow.ops.images.framing import transpose as transpose
from keenflow.ops.images.patches import extract_patches as extract_patches
from keenflow.ops.images.quality import image_gradients as image_gradients
from keenflow.ops.images.quality import psnr as psnr
from keenflow.ops.images.quality import sobel_edges as sobel_edges
from keenflow.ops.images.quality import ssim as ssim
from keenflow.ops.images.quality import ssim_multiscale as ssim_multiscale
from keenflow.ops.images.quality import total_variation as total_variation
from keenflow.ops.images.regions import crop_and_resize as crop_and_resize
from keenflow.ops.images.resizing import ResizeMethod as ResizeMethod
from keenflow.ops.images.resizing import resize as resize
from keenflow.ops.images.resizing import resize_with_pad as resize_with_pad
from keenflow.ops.images.suppression import non_max_suppression as non_max_suppression
from keenflow.ops.images.suppression import (
    non_max_suppression_overlaps as non_max_suppression_overlaps,
)
from keenflow.ops.images.suppression import (
    non_max_suppression_with_scores as non_max_suppression_with_scores,
)
