import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

const [input, status, canvas] = ["input", "output", "canvas"].map((tag) => document.querySelector(tag));

/** An ImageData in grey. */
function greyTensor({ data, width, height }) {
  const pixels = new Uint8Array(width * height);
  for (let i = 0; i < pixels.length; i++) {
    pixels[i] = 0.299 * data[4 * i] + 0.587 * data[4 * i + 1] + 0.114 * data[4 * i + 2] + 0.5;
  }
  return new ort.Tensor("uint8", pixels, [height, width]);
}

/** An ImageData in blue, green and red. */
function colourTensor({ data, width, height }) {
  const pixels = new Uint8Array(3 * width * height);
  for (let i = 0; i < width * height; i++) {
    for (let channel = 0; channel < 3; channel++) pixels[3 * i + channel] = data[4 * i + 2 - channel];
  }
  return new ort.Tensor("uint8", pixels, [height, width, 3]);
}

/** The objects in an ImageData, surest first. A label is a class's number. */
async function detect(session, picture) {
  const tensor = session.inputMetadata[0].shape.length === 3 ? colourTensor : greyTensor;
  const { boxes, scores, labels } = await session.run({ image: tensor(picture) });
  return Array.from(scores.data, (score, i) => ({
    box: boxes.data.slice(4 * i, 4 * i + 4),
    score,
    label: Number(labels.data[i]),
  }));
}

async function show(session, file) {
  const photo = await createImageBitmap(file);
  Object.assign(canvas, { width: photo.width, height: photo.height });
  const pen = canvas.getContext("2d");
  pen.drawImage(photo, 0, 0);
  const found = await detect(session, pen.getImageData(0, 0, photo.width, photo.height));
  Object.assign(pen, { strokeStyle: "lime", lineWidth: Math.max(2, photo.width / 300) });
  for (const { box } of found) pen.strokeRect(...box);
  status.value = `${found.length} found. ${found.map(({ score }) => score.toFixed(3)).join(", ")}`;
}

const complain = (error) => (status.value = error.message);

ort.InferenceSession.create("face.onnx").then((session) => {
  input.onchange = () => input.files.length && show(session, input.files[0]).catch(complain);
  input.disabled = false;
  status.value = "The photo stays on this device.";
}, complain);
