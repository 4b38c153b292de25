"""From files to pixels: finding photos, decoding them and cropping."""
