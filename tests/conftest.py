import tfrec
import tfrec.quiet

tfrec.quiet.import_tensorflow()
