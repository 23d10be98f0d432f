"""One module per Lambda function of template.yaml."""

import gc
import os
from importlib import import_module

# What every function imports lives as long as its process, so the garbage collector is told to skip
# it. That saves about 8% of the time that imports take at a cold start. It is done only on Lambda,
# since the local stack shares its process with plugs.
if "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
    gc.disable()
    import_module("plugstate_service.runtime.on_aws")
    gc.freeze()
    gc.enable()
